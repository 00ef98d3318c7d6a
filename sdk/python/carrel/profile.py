# Code generated from profiles/profile.schema.json by `go generate ./sdk`. DO NOT EDIT.
# ruff: noqa: UP013

from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

Env = TypedDict(
    "Env",
    {
        # The caller's variables to keep out, whatever lets them through.
        "deny": Sequence[str],
        # The caller's variables to let through.
        "pass": Sequence[str],
        # Folders to put first on PATH.
        "path": Sequence[str],
        # Variables to set.
        "set": Mapping[str, str | float | bool],
    },
    total=False,
)

PathEntry = TypedDict(
    "PathEntry",
    {
        # No grant beneath this denial reopens anything.
        "final": bool,
        # It may be missing.
        "optional": bool,
        # A path or a glob.
        "path": str,
        # Other agents are meant to use it too.
        "shared": bool,
        # A deny_read gives way to a grant of the same path; a grant, to such a denial above it.
        "yields": bool,
    },
    total=False,
)

Filesystem = TypedDict(
    "Filesystem",
    {
        # Paths to hide.
        "deny_read": Sequence[str | PathEntry],
        # Paths to keep read-only.
        "deny_write": Sequence[str | PathEntry],
        # Devices in /dev.
        "devices": Sequence[str | PathEntry],
        # Folders whose changes are kept in the agent's draft, and reach the host only by `carrel apply`.
        "draft": Sequence[str | PathEntry],
        # Readable folders, to which writes are private and gone at exit.
        "overlay": Sequence[str | PathEntry],
        # Folders that are empty and writable inside, and gone at exit.
        "private": Sequence[str],
        # How many levels of the working directory are searched for protected names.
        "protect_depth": int,
        # Rename a protected name that appears.
        "quarantine": bool,
        # Paths to read.
        "read": Sequence[str | PathEntry],
        # Grant the operating system's own files.
        "system": bool,
        # Grant the tools on the caller's PATH.
        "toolchains": bool,
        # Protected names to lift.
        "unprotect": Sequence[str],
        # Paths to read and write.
        "write": Sequence[str | PathEntry],
    },
    total=False,
)

Git = TypedDict(
    "Git",
    {
        # git settings by key, such as pull.rebase. Those of several profiles add up.
        "config": Mapping[str, str | float | bool],
        # The caller's name and address.
        "identity": bool,
        # For each HOST[:PORT]/PATH, the only branches that may be pushed there.
        "push": Mapping[str, Sequence[str]],
        # The caller's ignores, attributes, line endings, LFS and signing. No credential.
        "settings": bool,
    },
    total=False,
)

Limits = TypedDict(
    "Limits",
    {
        # How many cores' worth of time.
        "cpus": str | float,
        # The size of each draft's own files. It is 10GiB unless set.
        "draft": str | float,
        # The size of the largest file.
        "file_size": str | float,
        # A size, such as 2GiB.
        "memory": str | float,
        # How many at once.
        "processes": str | float,
        # A duration, such as 30m.
        "time": str | float,
        # The size of each private folder.
        "tmp": str | float,
    },
    total=False,
)

PublicationEntry = TypedDict(
    "PublicationEntry",
    {
        # HOST_PORT:PORT_INSIDE.
        "port": str | float,
        # Other agents are meant to reach it.
        "shared": bool,
    },
    total=False,
)

Upstream = TypedDict(
    "Upstream",
    {
        # The proxy for plain HTTP.
        "http": str,
        # The proxy for tunnels.
        "https": str,
        # The hosts that are reached directly, as in NO_PROXY.
        "no_proxy": str,
        # HOST:PORT of a SOCKS5 proxy, for SOCKS5 clients.
        "socks": str,
    },
    total=False,
)

Network = TypedDict(
    "Network",
    {
        # For each port inside, the agents that may reach it.
        "accept": Mapping[str, Sequence[str]],
        # Hosts, addresses and ranges, each with an optional port.
        "allow": Sequence[str],
        # Hosts whose connections wait for an operator's answer.
        "ask": Sequence[str],
        # How long a connection waits for an answer, such as 60s.
        "ask_timeout": str,
        # Files of extra roots.
        "ca": Sequence[str | PathEntry],
        # As allow, with * anywhere.
        "deny": Sequence[str],
        # A text for the refusals of an entry of deny.
        "deny_reasons": Mapping[str, str],
        # For each host, requests that it may not be sent.
        "deny_requests": Mapping[str, Sequence[str]],
        # Addresses that an allowed name may not resolve to.
        "deny_resolved": Sequence[str],
        # Names pinned to addresses.
        "hosts": Mapping[str, str],
        # The host's Unix sockets that unix_sockets does not name.
        "other_sockets": Literal["open", "closed"],
        # HOST_PORT:PORT_INSIDE.
        "publish": Sequence[str | int | PublicationEntry],
        # For each host, the only requests that it may be sent.
        "requests": Mapping[str, Sequence[str]],
        # The DNS server that the gateway asks.
        "resolver": str,
        # The host's sockets to connect to.
        "unix_sockets": Sequence[str | PathEntry],
        # A proxy for each kind of traffic.
        "upstream": Upstream,
        # A proxy for allowed traffic, or none.
        "upstream_proxy": str,
    },
    total=False,
)

SecretEntry = TypedDict(
    "SecretEntry",
    {
        # Refuse any other credential on those hosts.
        "exclusive": bool,
        # A regular expression whose first group is the value.
        "extract": str,
        # The caller's variable that holds it.
        "from_env": str,
        # The file that holds it.
        "from_file": str,
        # The hosts that it is sent to.
        "hosts": Sequence[str],
        # Show from_file inside, with the stand-in in the value's place.
        "mask_file": bool,
    },
    total=False,
)

Profile = TypedDict(
    "Profile",
    {
        # How the sandbox is built.
        "backend": Literal["auto", "native", "bwrap", "landlock", "seatbelt"],
        # The command's variables.
        "env": Env,
        # Presets, or files relative to this one.
        "extends": Sequence[str],
        # The paths that the command sees.
        "filesystem": Filesystem,
        # What the command gets of the caller's git settings.
        "git": Git,
        # A folder that stands in for the home folder, and is kept.
        "home": str,
        # What the whole process tree may use.
        "limits": Limits,
        # A file or /dev/fd/N to append decisions to.
        "log": str,
        # The agent's name, and ${name} in paths.
        "name": str,
        # Let the command make namespaces: carrel, bwrap, Chromium.
        "nested": bool,
        # The hosts that the command reaches.
        "network": Network,
        # Credentials that the command can use but never read, by variable.
        "secrets": Mapping[str, SecretEntry],
        # Add refused files to the denials, the log and the hint after a failure.
        "trace": bool,
        # Accept a weak backend.
        "weak": bool,
        # Where the command starts.
        "workdir": str,
    },
    total=False,
)
