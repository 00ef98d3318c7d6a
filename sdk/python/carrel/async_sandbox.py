"""A sandbox for asyncio. Sandbox has the same methods, and is made from these."""

from __future__ import annotations

import base64
import contextlib
import copy
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Literal

from . import server as servers
from ._link import PIECE, Callbacks, Link, milliseconds, own_variables, to_base64, to_bytes
from ._modes import Asyncio, Blocking
from .errors import CarrelError, EndedError, ServerLostError
from .process import AsyncProcess, AsyncShell
from .profile import Network, Profile
from .results import Ending, Entry, Event, Question, Result, build
from .server import Json, Server

Path = str | os.PathLike[str]
Command = str | Sequence[Path]
"""A string goes to /bin/sh. A list is a program and its arguments."""


class AsyncSandbox:
    """A sandbox that stays. Start it with `async with`, or with `start`.

    profile: a preset's or a profile's name, a file, a list of those, or the profile itself.
    name, cwd, draft, backend, weak, trace, labels: as the flags of `carrel start`.
    env: variables to set inside. caller_env: variables for the profile to read, such as a secret's.
    idle: stops the sandbox once it has stood unused for so many seconds.
    on_event: hears of all that the log would get. on_warning: by default, the logger "carrel".
    on_ask: answers the questions of `network.ask`. Only True allows.
    server: by default, the one that this program's sandboxes share.
    """

    id: str
    name: str
    workdir: str

    def __init__(
        self,
        profile: Profile | Path | Sequence[Path] | None = None,
        *,
        name: str | None = None,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        caller_env: Mapping[str, str] | None = None,
        draft: bool | None = None,
        backend: Literal["auto", "native", "bwrap", "landlock", "seatbelt"] | None = None,
        weak: bool | None = None,
        trace: bool | None = None,
        labels: Mapping[str, str] | None = None,
        idle: float | None = None,
        on_event: Callable[[Event], object] | None = None,
        on_warning: Callable[[str], object] | None = None,
        on_ask: Callable[[Question], bool | Awaitable[bool]] | None = None,
        server: Server | None = None,
    ) -> None:
        self._server = server
        self._callbacks = Callbacks(on_event, on_warning, on_ask)
        self._started: Link | None = None
        self._params: Json = {
            "profile": profile,
            "name": name,
            "cwd": cwd,
            "env": dict(env or {}),
            "caller_env": dict(caller_env or {}),
            "draft": draft,
            "backend": backend,
            "weak": weak,
            "trace": trace,
            "labels": dict(labels or {}),
            "idle_ms": milliseconds(idle),
            "events": on_event is not None,
        }

    async def start(self) -> AsyncSandbox:
        """Returns the sandbox once it stands."""
        await self._start(Asyncio())
        return self

    async def _start(self, mode: Asyncio | Blocking) -> None:
        if self._started:
            return
        link = Link(self._server or servers.shared(), mode, self._callbacks)
        params = dict(self._params)
        if link.server.is_local:
            # This program may have moved, or changed its variables, since the server started.
            params["caller_dir"] = os.getcwd()
            params["caller_env"] = {**own_variables(), **params["caller_env"]}
            params["inherit_env"] = False
        reply = await link.start(params)
        self._started = link
        self.id = reply["id"]
        self.name = reply["name"]
        self.workdir = reply["workdir"]

    @property
    def _link(self) -> Link:
        if self._started is None:
            raise CarrelError("the sandbox has not started; use `async with`, or await its start()")
        return self._started

    def _in_mode(self, mode: Asyncio | Blocking) -> AsyncSandbox:
        """Returns the same sandbox, with calls that wait in another way. Its callbacks run where they did."""
        view = copy.copy(self)
        view._started = copy.copy(self._link)
        view._started.mode = mode
        return view

    async def stop(self, *, grace: float | None = None) -> Ending:
        """Ends the sandbox, if it has not ended. Its commands get SIGTERM, and SIGKILL after `grace` seconds."""
        with contextlib.suppress(EndedError):
            if not self._link.ended.done():
                await self._link.call("sandbox.stop", {"grace_ms": milliseconds(grace)})
        return await self.wait()

    async def wait(self) -> Ending:
        """Waits until the sandbox has ended."""
        return await self._link.mode.wait(self._link.ended)

    async def __aenter__(self) -> AsyncSandbox:
        return await self.start()

    async def __aexit__(self, *_: object) -> None:
        with contextlib.suppress(ServerLostError):
            await self.stop()

    async def run(
        self,
        command: Command,
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        stdin: str | bytes | None = None,
        timeout: float | None = None,
        max_output: int | None = None,
        trace: bool | None = None,
    ) -> Result:
        """Runs a command to its end. A timeout (status 124) or a cancellation kills all that it started."""
        params = _command(command, cwd, env, timeout, trace)
        params["data"] = None if stdin is None else to_base64(stdin)
        params["max_output"] = max_output
        return build(Result, await self._link.call("process.run", params))

    async def spawn(
        self,
        command: Command,
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        stdin: bool = False,
        terminal: tuple[int, int] | None = None,
        overflow: Literal["wait", "drop"] = "wait",
        timeout: float | None = None,
        trace: bool | None = None,
    ) -> AsyncProcess:
        """Starts a command in the background.

        `terminal` is its rows and columns. Use overflow="drop" for a server whose output no one reads.
        """
        link = self._link
        params = _command(command, cwd, env, timeout, trace)
        params["stdin"] = stdin
        params["overflow"] = overflow
        params["terminal"] = terminal and {"rows": terminal[0], "columns": terminal[1]}
        reply = await link.call("process.start", params, undo=lambda late: link.notify("process.release", late))
        return AsyncProcess(link, reply["process"])

    def shell(self, name: str = "") -> AsyncShell:
        """Returns the shell of that name, which keeps its state between commands."""
        return AsyncShell(self._link, name)

    async def read_file(self, path: Path, *, offset: int = 0, length: int | None = None) -> bytes:
        """Returns a file's bytes. Like every file call, it sees what a command would, with its rights."""
        data = bytearray()
        while length is None or len(data) < length:
            wanted = PIECE if length is None else min(PIECE, length - len(data))
            reply = await self._link.call("file.read", {"path": path, "offset": offset + len(data), "length": wanted})
            data += base64.b64decode(reply["data"] or "")
            if reply["eof"]:
                break
        return bytes(data)

    async def read_text(self, path: Path) -> str:
        """Returns a file of UTF-8."""
        return (await self.read_file(path)).decode()

    async def write_file(self, path: Path, data: str | bytes, *, append: bool = False, mode: int | None = None) -> None:
        """Replaces a file or adds to it, and makes missing folders. `mode` is for a new file."""
        data = to_bytes(data)
        for start in range(0, max(1, len(data)), PIECE):
            piece = to_base64(data[start : start + PIECE])
            params = {"path": path, "data": piece, "append": append or start > 0, "mode": mode}
            await self._link.call("file.write", params)

    async def stat(self, path: Path) -> Entry:
        """Describes a file, a folder or a link."""
        return build(Entry, await self._link.call("file.stat", {"path": path}))

    async def listdir(self, path: Path = ".") -> list[Entry]:
        """Returns a folder's entries by name."""
        reply = await self._link.call("file.list", {"path": path})
        if reply.get("truncated"):
            raise CarrelError(f"{path} has too many entries to list; run `find` in it")
        return [build(Entry, entry) for entry in reply["entries"] or []]

    async def mkdir(self, path: Path) -> None:
        """Makes a folder, and its missing parents."""
        await self._link.call("file.mkdir", {"path": path})

    async def remove(self, path: Path, *, recursive: bool = False) -> None:
        """Removes a file or an empty folder, or with `recursive` any folder."""
        await self._link.call("file.remove", {"path": path, "recursive": recursive})

    async def grant(self, *, allow: Sequence[str] = (), read: Sequence[Path] = (), write: Sequence[Path] = ()) -> None:
        """Lets the running sandbox reach more hosts, or read or write more absolute paths."""
        await self._link.call("sandbox.grant", {"allow": allow, "read": read, "write": write})

    async def revoke(self, *, allow: Sequence[str]) -> None:
        """Takes hosts away, and resets the connections to them."""
        await self._link.call("sandbox.revoke", {"allow": allow})

    async def publish(self, port: int, *, host_port: int = 0) -> int:
        """Serves a port inside at 127.0.0.1 of the server's host, and returns the port there: by default a free one."""
        reply = await self._link.call("sandbox.publish", {"ports": f"{host_port}:{port}"})
        return int(reply["host_port"])

    async def set_hosts(self, network: Network) -> None:
        """Replaces the rules for hosts and requests."""
        await self._link.call("sandbox.set_hosts", {"network": network})


def _command(
    command: Command, cwd: Path | None, env: Mapping[str, str] | None, timeout: float | None, trace: bool | None
) -> Json:
    params: Json = {"command": command} if isinstance(command, str) else {"args": list(command)}
    return {**params, "cwd": cwd, "env": env and dict(env), "timeout_ms": milliseconds(timeout), "trace": trace}
