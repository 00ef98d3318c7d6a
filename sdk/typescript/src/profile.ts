// Code generated from profiles/profile.schema.json by `go generate ./sdk`. DO NOT EDIT.

export interface Env {
  /** The caller's variables to keep out, whatever lets them through. */
  deny?: readonly string[];
  /** The caller's variables to let through. */
  pass?: readonly string[];
  /** Folders to put first on PATH. */
  path?: readonly string[];
  /** Variables to set. */
  set?: Readonly<Record<string, string | number | boolean>>;
}

export interface PathEntry {
  /** No grant beneath this denial reopens anything. */
  final?: boolean;
  /** It may be missing. */
  optional?: boolean;
  /** A path or a glob. */
  path: string;
  /** Other agents are meant to use it too. */
  shared?: boolean;
  /** A deny_read gives way to a grant of the same path; a grant, to such a denial above it. */
  yields?: boolean;
}

export interface Filesystem {
  /** Paths to hide. */
  deny_read?: readonly (string | PathEntry)[];
  /** Paths to keep read-only. */
  deny_write?: readonly (string | PathEntry)[];
  /** Devices in /dev. */
  devices?: readonly (string | PathEntry)[];
  /** Folders whose changes are kept in the agent's draft, and reach the host only by `carrel apply`. */
  draft?: readonly (string | PathEntry)[];
  /** Readable folders, to which writes are private and gone at exit. */
  overlay?: readonly (string | PathEntry)[];
  /** Folders that are empty and writable inside, and gone at exit. */
  private?: readonly string[];
  /** How many levels of the working directory are searched for protected names. */
  protect_depth?: number;
  /** Rename a protected name that appears. */
  quarantine?: boolean;
  /** Paths to read. */
  read?: readonly (string | PathEntry)[];
  /** Grant the operating system's own files. */
  system?: boolean;
  /** Grant the tools on the caller's PATH. */
  toolchains?: boolean;
  /** Protected names to lift. */
  unprotect?: readonly string[];
  /** Paths to read and write. */
  write?: readonly (string | PathEntry)[];
}

export interface Git {
  /** git settings by key, such as pull.rebase. Those of several profiles add up. */
  config?: Readonly<Record<string, string | number | boolean>>;
  /** The caller's name and address. */
  identity?: boolean;
  /** For each HOST[:PORT]/PATH, the only branches that may be pushed there. */
  push?: Readonly<Record<string, readonly string[]>>;
  /** The caller's ignores, attributes, line endings, LFS and signing. No credential. */
  settings?: boolean;
}

export interface Limits {
  /** How many cores' worth of time. */
  cpus?: string | number;
  /** The size of each draft's own files. It is 10GiB unless set. */
  draft?: string | number;
  /** The size of the largest file. */
  file_size?: string | number;
  /** A size, such as 2GiB. */
  memory?: string | number;
  /** How many at once. */
  processes?: string | number;
  /** A duration, such as 30m. */
  time?: string | number;
  /** The size of each private folder. */
  tmp?: string | number;
}

export interface PublicationEntry {
  /** HOST_PORT:PORT_INSIDE. */
  port: string | number;
  /** Other agents are meant to reach it. */
  shared?: boolean;
}

export interface Upstream {
  /** The proxy for plain HTTP. */
  http?: string;
  /** The proxy for tunnels. */
  https?: string;
  /** The hosts that are reached directly, as in NO_PROXY. */
  no_proxy?: string;
  /** HOST:PORT of a SOCKS5 proxy, for SOCKS5 clients. */
  socks?: string;
}

export interface Network {
  /** For each port inside, the agents that may reach it. */
  accept?: Readonly<Record<string, readonly string[]>>;
  /** Hosts, addresses and ranges, each with an optional port. */
  allow?: readonly string[];
  /** Hosts whose connections wait for an operator's answer. */
  ask?: readonly string[];
  /** How long a connection waits for an answer, such as 60s. */
  ask_timeout?: string;
  /** Files of extra roots. */
  ca?: readonly (string | PathEntry)[];
  /** As allow, with * anywhere. */
  deny?: readonly string[];
  /** A text for the refusals of an entry of deny. */
  deny_reasons?: Readonly<Record<string, string>>;
  /** For each host, requests that it may not be sent. */
  deny_requests?: Readonly<Record<string, readonly string[]>>;
  /** Addresses that an allowed name may not resolve to. */
  deny_resolved?: readonly string[];
  /** Names pinned to addresses. */
  hosts?: Readonly<Record<string, string>>;
  /** The host's Unix sockets that unix_sockets does not name. */
  other_sockets?: "open" | "closed";
  /** HOST_PORT:PORT_INSIDE. */
  publish?: readonly (string | number | PublicationEntry)[];
  /** For each host, the only requests that it may be sent. */
  requests?: Readonly<Record<string, readonly string[]>>;
  /** The DNS server that the gateway asks. */
  resolver?: string;
  /** The host's sockets to connect to. */
  unix_sockets?: readonly (string | PathEntry)[];
  /** A proxy for each kind of traffic. */
  upstream?: Upstream;
  /** A proxy for allowed traffic, or none. */
  upstream_proxy?: string;
}

export interface SecretEntry {
  /** Refuse any other credential on those hosts. */
  exclusive?: boolean;
  /** A regular expression whose first group is the value. */
  extract?: string;
  /** The caller's variable that holds it. */
  from_env?: string;
  /** The file that holds it. */
  from_file?: string;
  /** The hosts that it is sent to. */
  hosts?: readonly string[];
  /** Show from_file inside, with the stand-in in the value's place. */
  mask_file?: boolean;
}

export interface Profile {
  /** How the sandbox is built. */
  backend?: "auto" | "native" | "bwrap" | "landlock" | "seatbelt";
  /** The command's variables. */
  env?: Env;
  /** Presets, or files relative to this one. */
  extends?: readonly string[];
  /** The paths that the command sees. */
  filesystem?: Filesystem;
  /** What the command gets of the caller's git settings. */
  git?: Git;
  /** A folder that stands in for the home folder, and is kept. */
  home?: string;
  /** What the whole process tree may use. */
  limits?: Limits;
  /** A file or /dev/fd/N to append decisions to. */
  log?: string;
  /** The agent's name, and ${name} in paths. */
  name?: string;
  /** Let the command make namespaces: carrel, bwrap, Chromium. */
  nested?: boolean;
  /** The hosts that the command reaches. */
  network?: Network;
  /** Credentials that the command can use but never read, by variable. */
  secrets?: Readonly<Record<string, SecretEntry>>;
  /** Add refused files to the denials, the log and the hint after a failure. */
  trace?: boolean;
  /** Accept a weak backend. */
  weak?: boolean;
  /** Where the command starts. */
  workdir?: string;
}
