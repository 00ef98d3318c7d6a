"""What calls return and callbacks receive. Text in these can be of the agent's choosing."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Literal, TypeVar

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

_Record = TypeVar("_Record", bound="DataclassInstance")


@dataclass(frozen=True)
class Denial:
    """Something that was refused, the rule that refused it, and what would allow it."""

    kind: str
    target: str
    rule: str = ""
    remedy: str = ""


@dataclass(frozen=True)
class Exit:
    """How a command ended. `reason` is "exit", "signal", or a limit such as "time" or "memory"."""

    status: int
    reason: str
    denials: list[Denial]


@dataclass(frozen=True)
class Result(Exit):
    """How a command ended, and its output as text. `truncated` says that there was more than `max_output`."""

    stdout: str
    stderr: str
    truncated: bool


@dataclass(frozen=True)
class ShellResult(Result):
    """A Result, and the shell's working directory afterwards."""

    cwd: str = ""


@dataclass(frozen=True)
class Ending:
    """How a sandbox ended. `discarded` names files that were lost with its throw-away home."""

    status: int
    reason: str
    discarded: tuple[str, ...] = ()
    error: str = ""


@dataclass(frozen=True)
class Chunk:
    """A piece of a process's output."""

    stream: Literal["stdout", "stderr"]
    data: bytes


@dataclass(frozen=True)
class Entry:
    """A file, a folder or a link. `modified` is a time in RFC 3339."""

    name: str
    type: Literal["file", "folder", "symlink", "other"]
    size: int
    mode: int
    modified: str
    target: str = ""


@dataclass(frozen=True)
class Event:
    """A line of the sandbox's log. `time` is in RFC 3339."""

    time: str
    kind: str
    target: str
    allowed: bool
    rule: str = ""
    remedy: str = ""
    count: int = 1


@dataclass(frozen=True)
class Question:
    """A host of `network.ask` that connections are waiting for. At the `deadline`, in RFC 3339, the answer is no."""

    host: str
    port: int
    rule: str
    deadline: str


def build(record: type[_Record], reply: dict[str, Any]) -> _Record:
    """Fills a record from a reply, of which a newer server may send more keys than it has."""
    values = {field.name: reply[field.name] for field in fields(record) if reply.get(field.name) is not None}
    if issubclass(record, Exit):
        values["denials"] = [build(Denial, denial) for denial in values.get("denials", [])]
    if "discarded" in values:
        values["discarded"] = tuple(values["discarded"])
    return record(**values)
