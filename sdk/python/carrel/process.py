"""A command that runs in the background, and a shell that keeps its state."""

from __future__ import annotations

import base64
import contextlib
import weakref
from collections import deque
from collections.abc import AsyncIterator, Iterator
from signal import Signals

from ._link import PIECE, Link, milliseconds, to_base64, to_bytes
from ._modes import blocking
from .errors import EndedError, ServerLostError
from .results import Chunk, Exit, ShellResult, build
from .server import Json


class AsyncProcess:
    """A command from `spawn`. Iterate over it for its output. Leaving `async with` kills it."""

    def __init__(self, link: Link, number: int) -> None:
        self._link = link
        self._number = number
        self._unread: deque[Chunk] = deque()
        self._eof = False
        self._exit: Exit | None = None
        self.dropped = 0
        """How many bytes of output were dropped so far, with overflow="drop"."""

    async def _call(self, method: str, **params: object) -> Json:
        return await self._link.call(method, {"process": self._number, **params})

    async def read(self) -> Chunk | None:
        """Returns the next piece of output, or None at its end."""
        while not self._unread and not self._eof:
            reply = await self._call("process.read")
            for chunk in reply["chunks"] or []:
                self._unread.append(Chunk(chunk["stream"], base64.b64decode(chunk["data"])))
            self.dropped += reply["dropped"]
            self._eof = reply["eof"]
        return self._unread.popleft() if self._unread else None

    async def write(self, data: str | bytes) -> None:
        """Writes to the command's input. It needs stdin=True or a terminal."""
        data = to_bytes(data)
        for start in range(0, len(data), PIECE):
            await self._call("process.write", data=to_base64(data[start : start + PIECE]))

    async def close_stdin(self) -> None:
        """Ends the command's input."""
        await self._call("process.write", close=True)

    async def resize(self, rows: int, columns: int) -> None:
        """Changes the size of the command's terminal."""
        await self._call("process.resize", rows=rows, columns=columns)

    async def signal(self, signal: Signals) -> None:
        """Sends a signal to the command's process group."""
        await self._call("process.signal", signal=Signals(signal).name)

    async def kill(self) -> None:
        """Kills the command and all that it started, if it still runs."""
        with contextlib.suppress(EndedError):
            await self._call("process.kill")

    async def wait(self) -> Exit:
        """Waits for the command to exit. As with a pipe, it cannot while 256 KiB of its output are unread."""
        if self._exit is None:
            self._exit = build(Exit, await self._call("process.wait"))
            # The server keeps the unread output for as long as anyone could ask for it.
            weakref.finalize(self, self._link.notify, "process.release", {"process": self._number})
        return self._exit

    async def close(self) -> None:
        """Kills the command if it still runs, and frees its unread output."""
        with contextlib.suppress(EndedError, ServerLostError):
            await self._call("process.release")

    async def __aiter__(self) -> AsyncIterator[Chunk]:
        while chunk := await self.read():
            yield chunk

    async def __aenter__(self) -> AsyncProcess:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class Process:
    """A command from `spawn`. Iterate over it for its output. Leaving `with` kills it."""

    def __init__(self, twin: AsyncProcess) -> None:
        self._twin = twin

    read = blocking(AsyncProcess.read)
    write = blocking(AsyncProcess.write)
    close_stdin = blocking(AsyncProcess.close_stdin)
    resize = blocking(AsyncProcess.resize)
    signal = blocking(AsyncProcess.signal)
    kill = blocking(AsyncProcess.kill)
    wait = blocking(AsyncProcess.wait)
    close = blocking(AsyncProcess.close)

    @property
    def dropped(self) -> int:
        """How many bytes of output were dropped so far, with overflow="drop"."""
        return self._twin.dropped

    def __iter__(self) -> Iterator[Chunk]:
        return iter(self.read, None)

    def __enter__(self) -> Process:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncShell:
    """Keeps its working directory, variables and functions from one command to the next."""

    def __init__(self, link: Link, name: str) -> None:
        self._link = link
        self._name = name

    async def run(self, command: str, *, timeout: float | None = None, max_output: int | None = None) -> ShellResult:
        """Runs a command after those that this shell was given before."""
        params = {"command": command, "timeout_ms": milliseconds(timeout), "max_output": max_output}
        return build(ShellResult, await self._link.call("shell.run", {"shell": self._name, **params}))

    async def reset(self) -> None:
        """Forgets the state."""
        await self._link.call("shell.reset", {"shell": self._name})


class Shell:
    """Keeps its working directory, variables and functions from one command to the next."""

    def __init__(self, twin: AsyncShell) -> None:
        self._twin = twin

    run = blocking(AsyncShell.run)
    reset = blocking(AsyncShell.reset)
