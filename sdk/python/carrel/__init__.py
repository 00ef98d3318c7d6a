"""Sandboxes for AI agents: a command sees only the listed paths and reaches only the listed hosts."""

from .async_sandbox import AsyncSandbox
from .draft import Applied, AsyncDraft, Change, Conflict, Diff, Draft
from .errors import (
    BusyError,
    CarrelError,
    CommandNotFoundError,
    EndedError,
    FileError,
    InvalidRequestError,
    NotExecutableError,
    RefusedError,
    ServerLostError,
)
from .process import AsyncProcess, AsyncShell, Process, Shell
from .profile import Profile
from .results import Chunk, Denial, Ending, Entry, Event, Exit, Question, Result, ShellResult
from .sandbox import Sandbox
from .server import Server

__all__ = [
    "Applied",
    "AsyncDraft",
    "AsyncProcess",
    "AsyncSandbox",
    "AsyncShell",
    "BusyError",
    "CarrelError",
    "Change",
    "Chunk",
    "CommandNotFoundError",
    "Conflict",
    "Denial",
    "Diff",
    "Draft",
    "EndedError",
    "Ending",
    "Entry",
    "Event",
    "Exit",
    "FileError",
    "InvalidRequestError",
    "NotExecutableError",
    "Process",
    "Profile",
    "Question",
    "RefusedError",
    "Result",
    "Sandbox",
    "Server",
    "ServerLostError",
    "Shell",
    "ShellResult",
]
