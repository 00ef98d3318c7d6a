"""A sandbox for programs without asyncio."""

from __future__ import annotations

import functools
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any, Concatenate, Literal, ParamSpec

from ._modes import Blocking, blocking, finish
from .async_sandbox import AsyncSandbox, Path
from .process import AsyncProcess, Process, Shell
from .profile import Profile
from .results import Event, Question
from .server import Server

_P = ParamSpec("_P")


def _spawner(
    spawn: Callable[Concatenate[Any, _P], Coroutine[Any, Any, AsyncProcess]],
) -> Callable[Concatenate[Any, _P], Process]:
    """Like `blocking`, and wraps the process too."""

    @functools.wraps(spawn)
    def call(self: Sandbox, /, *args: _P.args, **kwargs: _P.kwargs) -> Process:
        return Process(finish(spawn(self._twin, *args, **kwargs)))

    return call


class Sandbox:
    """A sandbox that stays, started at once. Any thread may use it. AsyncSandbox describes the arguments."""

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
        on_ask: Callable[[Question], bool] | None = None,
        server: Server | None = None,
    ) -> None:
        self._twin = AsyncSandbox(
            profile,
            name=name,
            cwd=cwd,
            env=env,
            caller_env=caller_env,
            draft=draft,
            backend=backend,
            weak=weak,
            trace=trace,
            labels=labels,
            idle=idle,
            on_event=on_event,
            on_warning=on_warning,
            on_ask=on_ask,
            server=server,
        )
        finish(self._twin._start(Blocking()))
        self.id = self._twin.id
        self.name = self._twin.name
        self.workdir = self._twin.workdir

    stop = blocking(AsyncSandbox.stop)
    wait = blocking(AsyncSandbox.wait)
    run = blocking(AsyncSandbox.run)
    spawn = _spawner(AsyncSandbox.spawn)
    read_file = blocking(AsyncSandbox.read_file)
    read_text = blocking(AsyncSandbox.read_text)
    write_file = blocking(AsyncSandbox.write_file)
    stat = blocking(AsyncSandbox.stat)
    listdir = blocking(AsyncSandbox.listdir)
    mkdir = blocking(AsyncSandbox.mkdir)
    remove = blocking(AsyncSandbox.remove)
    grant = blocking(AsyncSandbox.grant)
    revoke = blocking(AsyncSandbox.revoke)
    publish = blocking(AsyncSandbox.publish)
    set_hosts = blocking(AsyncSandbox.set_hosts)

    def shell(self, name: str = "") -> Shell:
        """Returns the shell of that name, which keeps its state between commands."""
        return Shell(self._twin.shell(name))

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, *_: object) -> None:
        finish(self._twin.__aexit__())
