"""One sandbox's side of the connection: its requests, and its notifications."""

from __future__ import annotations

import base64
import inspect
import logging
import math
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TypeVar

from ._modes import Asyncio, Blocking
from .errors import ServerLostError
from .results import Ending, Event, Question, build
from .server import Json, Request, Server

_T = TypeVar("_T")

# Larger data goes in several requests, so that other sandboxes' requests get their turn.
PIECE = 1 << 20
_MAX_WAITING_CALLBACKS = 16384

log = logging.getLogger("carrel")


@dataclass(frozen=True)
class Callbacks:
    on_event: Callable[[Event], object] | None
    on_warning: Callable[[str], object] | None
    on_ask: Callable[[Question], bool | Awaitable[bool]] | None


class Link:
    def __init__(self, server: Server, mode: Asyncio | Blocking, callbacks: Callbacks) -> None:
        self.server = server
        self.mode = mode
        self.id = ""
        self.ended: Future[Ending] = Future()
        # One waiter's cancellation must not reach the others.
        self.ended.set_running_or_notify_cancel()
        self._callbacks = callbacks
        self._room = threading.Semaphore(_MAX_WAITING_CALLBACKS)
        self._has_dropped = False
        self._cancel_question: dict[int, Callable[[], object]] = {}

    async def start(self, params: Json) -> Json:
        request = self.server.request("sandbox.start", params, self._hear)
        reply = await self._await(request, lambda late: self.server.notify("sandbox.stop", {"sandbox": late["id"]}))
        self.id = reply["id"]
        return reply

    async def call(self, method: str, params: Json, undo: Callable[[Json], None] | None = None) -> Json:
        """Makes a request. `undo` gets its result if it succeeds although the caller has given up."""
        return await self._await(self.server.request(method, {"sandbox": self.id, **params}), undo)

    def notify(self, method: str, params: Json) -> None:
        self.server.notify(method, {"sandbox": self.id, **params})

    async def _await(self, request: Request, undo: Callable[[Json], None] | None) -> Json:
        try:
            return await self.mode.wait(request)
        except BaseException:  # A cancelled task and KeyboardInterrupt too
            if not request.done():
                self.server.notify("request.cancel", {"id": request.number})
            if undo:
                request.add_done_callback(lambda done: None if done.exception() else undo(done.result()))
            raise

    def _hear(self, method: str, params: Json) -> None:
        """Runs in the server's reading thread, which no code of the user's may hold up."""
        if method == "sandbox.event" and self._callbacks.on_event:
            self._call_back(self._callbacks.on_event, build(Event, params))
        elif method == "sandbox.warning":
            self._call_back(self._callbacks.on_warning or log.warning, params["text"])
        elif method == "sandbox.question" and self._callbacks.on_ask:
            self._cancel_question[params["question"]] = self.mode.run_apart(
                self._answer(self._callbacks.on_ask, params)
            )
        elif method == "sandbox.question_ended" and params["question"] in self._cancel_question:
            self._cancel_question.pop(params["question"])()
        elif method == "sandbox.ended":
            self.ended.set_result(build(Ending, params))
        elif method == "server.lost":
            self.ended.set_exception(ServerLostError(params["error"]))

    async def _answer(self, ask: Callable[[Question], bool | Awaitable[bool]], params: Json) -> None:
        """Answers no unless the callback returns True."""
        answer: object = False
        try:
            answer = ask(build(Question, params))
            if inspect.isawaitable(answer):
                answer = await answer
        except Exception:
            log.exception("on_ask of sandbox %s failed", params["sandbox"])
        reply = {"sandbox": params["sandbox"], "question": params["question"], "allow": answer is True}
        self.server.notify("sandbox.answer", reply)

    def _call_back(self, callback: Callable[[_T], object], value: _T) -> None:
        def run() -> None:
            outcome = None
            try:
                outcome = callback(value)
            except Exception:
                log.exception("a callback of sandbox %s failed", self.id)
            if inspect.iscoroutine(outcome):
                self.mode.run_apart(self._finish_callback(outcome))
            else:
                self._room.release()

        # An agent can cause events faster than a callback takes them.
        if self._room.acquire(blocking=False):
            self.mode.call_in_order(run)
        elif not self._has_dropped:
            self._has_dropped = True
            log.warning("the callbacks of sandbox %s are too slow, so events are dropped", self.id)

    async def _finish_callback(self, rest: Awaitable[object]) -> None:
        try:
            await rest
        except Exception:
            log.exception("a callback of sandbox %s failed", self.id)
        finally:
            self._room.release()


def own_variables() -> dict[str, str]:
    """A variable that is not UTF-8 must not fail the request, since few profiles read it."""
    return {name.decode(errors="replace"): value.decode(errors="replace") for name, value in os.environb.items()}


def to_bytes(data: str | bytes) -> bytes:
    return data.encode() if isinstance(data, str) else data


def to_base64(data: str | bytes) -> str:
    return base64.b64encode(to_bytes(data)).decode()


def milliseconds(seconds: float | None) -> int | None:
    """Rounds a short time up, since the server takes 0 for no limit."""
    return None if seconds is None or seconds == math.inf else max(1, round(seconds * 1000))
