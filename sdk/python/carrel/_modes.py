"""The two ways to wait for the server and to run callbacks: with asyncio, and with threads.

Every call is written once, as a coroutine. In the Blocking mode none of them ever suspends,
so the synchronous classes run them to their end with `finish`, and need no event loop.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

_T = TypeVar("_T")
_P = ParamSpec("_P")


class Asyncio:
    """Callbacks run in the event loop that started the sandbox."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()

    @staticmethod
    async def wait(future: Future[_T]) -> _T:
        return await asyncio.wrap_future(future)

    def call_in_order(self, callback: Callable[[], object]) -> None:
        with contextlib.suppress(RuntimeError):  # The loop is closed.
            self._loop.call_soon_threadsafe(callback)

    def run_apart(self, work: Coroutine[Any, Any, None]) -> Callable[[], object]:
        """Starts work that may take long, and returns how to cancel it."""
        try:
            task = asyncio.run_coroutine_threadsafe(work, self._loop)
        except RuntimeError:  # The loop is closed.
            return work.close
        return lambda: self.call_in_order(task.cancel)


class Blocking:
    """Callbacks run in a thread of the sandbox's own, so they may call it, and hold up no other."""

    def __init__(self) -> None:
        self._worker = ThreadPoolExecutor(1, "carrel-callbacks")

    @staticmethod
    async def wait(future: Future[_T]) -> _T:
        return future.result()

    def call_in_order(self, callback: Callable[[], object]) -> None:
        with contextlib.suppress(RuntimeError):  # The interpreter is exiting.
            self._worker.submit(callback)

    def run_apart(self, work: Coroutine[Any, Any, None]) -> Callable[[], object]:
        """Starts work that may take long. A thread cannot be cancelled."""
        threading.Thread(target=finish, args=[work], name="carrel-question", daemon=True).start()
        return lambda: None


def finish(call: Coroutine[Any, Any, _T]) -> _T:
    """Runs a coroutine that does not suspend."""
    try:
        call.send(None)
    except StopIteration as done:
        return cast(_T, done.value)
    call.close()
    raise RuntimeError("only AsyncSandbox can await")


def blocking(method: Callable[Concatenate[Any, _P], Coroutine[Any, Any, _T]]) -> Callable[Concatenate[Any, _P], _T]:
    """Makes a synchronous method from that of the asynchronous class in `self._twin`."""

    @functools.wraps(method)
    def call(self: Any, /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        return finish(method(self._twin, *args, **kwargs))

    return call
