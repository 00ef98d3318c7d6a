"""What can go wrong. A command that fails is no error: see its Result."""

from __future__ import annotations

import errno
from typing import Any


class CarrelError(Exception):
    """The base of every error. `remedy` says what would make the call work, if carrel knows."""

    remedy: str = ""


class RefusedError(CarrelError):
    """The profile is wrong, or one of its rules cannot be enforced here."""


class CommandNotFoundError(CarrelError):
    """`spawn` found no such program inside."""


class NotExecutableError(CarrelError):
    """`spawn` found a file that cannot be executed."""


class EndedError(CarrelError):
    """The sandbox or the process has ended."""


class BusyError(CarrelError):
    """The server has reached one of its limits."""


class InvalidRequestError(CarrelError):
    """An argument is wrong, or the server is too old to know it."""


class ServerLostError(CarrelError):
    """`carrel serve` did not start, has exited or was closed. Its sandboxes are gone."""


class FileError(CarrelError, OSError):
    """A file call failed. It is also a built-in error such as FileNotFoundError, where one fits."""


class _FileNotFoundError(FileError, FileNotFoundError):
    pass


class _PermissionError(FileError, PermissionError):
    pass


class _IsADirectoryError(FileError, IsADirectoryError):
    pass


class _NotADirectoryError(FileError, NotADirectoryError):
    pass


_BY_ERRNO: dict[str, type[FileError]] = {
    "ENOENT": _FileNotFoundError,
    "EACCES": _PermissionError,
    "EPERM": _PermissionError,
    "EISDIR": _IsADirectoryError,
    "ENOTDIR": _NotADirectoryError,
}
_BY_KIND: dict[str, type[CarrelError]] = {
    "refused": RefusedError,
    "not_found": CommandNotFoundError,
    "not_executable": NotExecutableError,
    "ended": EndedError,
    "busy": BusyError,
}


def from_reply(reply: dict[str, Any]) -> CarrelError:
    """Returns the exception for a JSON-RPC error object."""
    data = reply.get("data") or {}
    error: CarrelError
    if reply["code"] < 0:
        error = InvalidRequestError(reply["message"])
    elif data.get("kind") == "file":
        # The server sends a name, since it may run on a system with other numbers.
        name = data.get("errno", "")
        error = _BY_ERRNO.get(name, FileError)(reply["message"])
        error.errno = getattr(errno, name, None)
    else:
        error = _BY_KIND.get(data.get("kind", ""), CarrelError)(reply["message"])
    error.remedy = data.get("remedy", "")
    return error
