"""The connection to one `carrel serve`."""

from __future__ import annotations

import atexit
import contextlib
import itertools
import json
import os
import queue
import shlex
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import IO, Any, cast

from .errors import InvalidRequestError, ServerLostError, from_reply

Json = dict[str, Any]
Listener = Callable[[str, Json], None]

_MAX_LINE = 16 << 20
_EXIT_PATIENCE = 10


def binary() -> str:
    """Returns $CARREL_BINARY, else the binary that this package carries, else "carrel"."""
    carried = Path(__file__).parent / "bin" / "carrel"
    return os.environ.get("CARREL_BINARY") or (str(carried) if carried.exists() else "carrel")


class Request(Future[Json]):
    """A request that was sent. If it starts a sandbox, `listener` gets that sandbox's notifications."""

    def __init__(self, number: int, listener: Listener | None) -> None:
        super().__init__()
        self.number = number
        self.listener = listener
        # Only the server can cancel a request, so its answer is never thrown away.
        self.set_running_or_notify_cancel()


class Server:
    """One `carrel serve`, which holds any number of sandboxes. Any thread or event loop may use it.

    Sandboxes share one on this machine unless they are given another. `command` is any that
    leads to a server, such as ["ssh", "host", "carrel", "serve"]. It cannot prompt for a password.
    """

    def __init__(self, command: Sequence[str] | None = None) -> None:
        if isinstance(command, str):
            raise TypeError(f"a server's command is a list of words, such as {command.split()}")
        self.is_local = command is None
        self._command = [binary(), "serve"] if command is None else list(command)
        self._numbers = itertools.count(1)
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._last_words: deque[bytes] = deque(maxlen=20)
        # The lock guards the next two, so that no request is added once all have been failed.
        self._lock = threading.Lock()
        self._requests: dict[int, Request] = {}
        self._lost = ""
        # Only the reading thread uses these.
        self._listeners: dict[str, Listener] = {}
        self._early: list[Json] = []
        try:
            # In a session of its own it outlives a Ctrl-C, which then cancels just one call.
            pipe = subprocess.PIPE
            self._child = subprocess.Popen(self._command, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True)
        except OSError as cause:
            error = ServerLostError(f"cannot start {shlex.join(self._command)}: {cause.strerror}")
            error.remedy = "put carrel on PATH, or set CARREL_BINARY" if self.is_local else ""
            raise error from cause
        _start_thread(self._write)
        self._stderr_reader = _start_thread(self._read_stderr)
        self._reader = _start_thread(self._read)
        _open_servers.add(self)

    @property
    def alive(self) -> bool:
        """False once the server is lost or closed."""
        return not self._lost

    def close(self) -> None:
        """Kills the server's sandboxes, and waits for it to exit."""
        self._fail_requests("the server was closed")
        self._outbox.put(None)
        self._reap()
        self._reader.join(_EXIT_PATIENCE)

    def __enter__(self) -> Server:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def request(self, method: str, params: Json, listener: Listener | None = None) -> Request:
        """Sends a request of the protocol, without the parameters that are None. It never blocks."""
        request = Request(next(self._numbers), listener)
        line = _encode(method, params, id=request.number)
        with self._lock:
            if self._lost:
                raise ServerLostError(self._lost)
            self._requests[request.number] = request
        self._outbox.put(line)
        return request

    def notify(self, method: str, params: Json) -> None:
        """Sends a request that gets no answer. It takes no lock, so a finalizer may call it."""
        if not self._lost:
            self._outbox.put(_encode(method, params))

    def _write(self) -> None:
        # A broken pipe is reported by the reader, which then sees the end of the output.
        with contextlib.suppress(OSError), cast(IO[bytes], self._child.stdin) as stdin:
            for line in iter(self._outbox.get, None):
                stdin.write(line)
                stdin.flush()

    def _read_stderr(self) -> None:
        with cast(IO[bytes], self._child.stderr) as stderr:
            self._last_words.extend(iter(lambda: stderr.readline(1024), b""))

    def _read(self) -> None:
        fault = ""
        with cast(IO[bytes], self._child.stdout) as stdout:
            for line in stdout:
                try:
                    self._deliver(json.loads(line))
                except (ValueError, KeyError, TypeError):
                    fault = f"sent {line[:200]!r}, which is not carrel's protocol"
                    self._child.kill()
                    break
        self._outbox.put(None)
        status = self._reap()
        self._stderr_reader.join(1)
        said = b"".join(self._last_words.copy()).decode(errors="replace").strip()
        self._fail_requests(f"{shlex.join(self._command)} {fault or f'exited with status {status}'}\n{said}".strip())
        for listener in self._listeners.values():
            listener("server.lost", {"error": self._lost})
        _open_servers.discard(self)

    def _deliver(self, message: Json) -> None:
        if "method" in message:
            self._deliver_notification(message)
            return
        with self._lock:
            request = self._requests.get(message["id"])
        if request is None:
            return
        error = from_reply(message["error"]) if "error" in message else None
        result = {} if error else message["result"]
        if request.listener and not error:
            self._listeners[result["id"]] = request.listener
        with self._lock:
            if self._requests.pop(request.number, None) is None:
                return
        if request.listener:
            early, self._early = self._early, []
            for notification in early:
                self._deliver_notification(notification)
        if error:
            request.set_exception(error)
        else:
            request.set_result(result)

    def _deliver_notification(self, message: Json) -> None:
        sandbox = message["params"].get("sandbox")
        if sandbox in self._listeners:
            self._listeners[sandbox](message["method"], message["params"])
            if message["method"] == "sandbox.ended":
                del self._listeners[sandbox]
        elif self._is_starting():
            # A sandbox can speak before the answer that gives its id.
            self._early.append(message)

    def _is_starting(self) -> bool:
        with self._lock:
            return any(request.listener for request in self._requests.values())

    def _reap(self) -> int:
        try:
            return self._child.wait(_EXIT_PATIENCE)
        except subprocess.TimeoutExpired:
            self._child.kill()
            return self._child.wait()

    def _fail_requests(self, why: str) -> None:
        with self._lock:
            self._lost = self._lost or why
            requests, self._requests = self._requests, {}
        for request in requests.values():
            request.set_exception(ServerLostError(self._lost))

    def _disown(self) -> None:
        """Lets go of the parent's server after a fork. It would otherwise outlive the parent."""
        self._lock = threading.Lock()
        self._lost = "the server belongs to the process that this one was forked from"
        stdin = cast(IO[bytes], self._child.stdin)
        if not stdin.closed:
            with open(os.devnull, "wb") as null:
                os.dup2(null.fileno(), stdin.fileno(), inheritable=False)


def _encode(method: str, params: Json, **more: int) -> bytes:
    given = {key: value for key, value in params.items() if value is not None}
    message = {"jsonrpc": "2.0", "method": method, "params": given, **more}
    try:
        line = json.dumps(message, allow_nan=False, ensure_ascii=False, default=os.fspath).encode() + b"\n"
    except UnicodeEncodeError as cause:
        # The server would put U+FFFD in its place, and so act on another file or run another command.
        raise InvalidRequestError(f"{method}: a path, a command or a variable is not UTF-8") from cause
    if len(line) > _MAX_LINE:
        raise InvalidRequestError(f"{method}: the request is over 16 MiB; use write_file, or a process's write")
    return line


def _start_thread(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, name="carrel", daemon=True)
    thread.start()
    return thread


_open_servers: set[Server] = set()
_shared: Server | None = None
_shared_lock = threading.Lock()


def shared() -> Server:
    """Returns this program's local server, and starts one if there is none or it was lost."""
    global _shared
    with _shared_lock:
        if _shared is None or not _shared.alive:
            _shared = Server()
        return _shared


@atexit.register
def _close_all() -> None:
    for server in list(_open_servers):
        server.close()


def _after_fork() -> None:
    global _shared_lock
    _shared_lock = threading.Lock()
    while _open_servers:
        _open_servers.pop()._disown()


os.register_at_fork(after_in_child=_after_fork)
