"""An agent's private view of a folder. It outlasts the sandboxes of that name, and needs none to run."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from . import server as servers
from ._link import own_variables
from ._modes import Asyncio, Blocking, blocking, finish
from .results import build
from .server import Json, Server


@dataclass(frozen=True)
class Change:
    """`added` and `removed` count lines. `conflict` says why the change cannot be applied."""

    path: str
    status: Literal["added", "modified", "deleted", "renamed"]
    old_path: str = ""
    added: int = 0
    removed: int = 0
    binary: bool = False
    protected: bool = False
    conflict: str = ""


@dataclass(frozen=True)
class Diff:
    """`git apply` takes the patch. Give `state` to `apply` as `expect`, to apply only what was reviewed."""

    changes: list[Change]
    patch: bytes
    state: str


@dataclass(frozen=True)
class Conflict:
    path: str
    reason: str


@dataclass(frozen=True)
class Applied:
    """If it is not `ok`, nothing was applied, and `message` says why."""

    ok: bool
    applied: list[str] = field(default_factory=list)
    held_back: list[str] = field(default_factory=list)
    conflicts: list[Conflict] = field(default_factory=list)
    message: str = ""


class AsyncDraft:
    """The draft of the agent `name`. `folder` chooses among several."""

    def __init__(self, name: str, *, folder: str | None = None, server: Server | None = None) -> None:
        self.name = name
        self.folder = folder
        self._server = server
        self._mode: type[Asyncio | Blocking] = Asyncio

    async def _call(self, method: str, **params: object) -> Json:
        server = self._server or servers.shared()
        if server.is_local:
            # The variables say where drafts are kept, as they do when a sandbox starts.
            params["caller_env"] = own_variables()
            params["inherit_env"] = False
        request = server.request(method, {"name": self.name, "folder": self.folder, **params})
        return await self._mode.wait(request)

    async def diff(self, *, ignored: bool = False) -> Diff:
        """Returns what `apply` would change."""
        reply = await self._call("draft.diff", ignored=ignored, patch=True)
        changes = [build(Change, change) for change in reply.get("changes") or []]
        return Diff(changes, base64.b64decode(reply.get("patch") or ""), reply["state"])

    async def apply(
        self,
        paths: Sequence[str] = (),
        *,
        ignored: bool = False,
        protected: bool = False,
        force: bool = False,
        expect: str | None = None,
    ) -> Applied:
        """Changes the host's folder, wholly or not at all. The options are those of `carrel apply`."""
        flags = {"ignored": ignored, "protected": protected, "force": force}
        reply = await self._call("draft.apply", paths=paths, expect=expect, **flags)
        return build(Applied, {**reply, "conflicts": [build(Conflict, c) for c in reply.get("conflicts", [])]})

    async def fork(self, name: str) -> AsyncDraft:
        """Returns a copy, in which a sandbox of that name goes on."""
        await self._call("draft.fork", new_name=name)
        return AsyncDraft(name, folder=self.folder, server=self._server)

    async def checkpoint(self, tag: str) -> None:
        """Keeps the present state under a tag."""
        await self._call("draft.checkpoint", tag=tag)

    async def rollback(self, tag: str) -> None:
        """Goes back to a checkpoint. Like `discard`, it fails while a sandbox uses the draft."""
        await self._call("draft.rollback", tag=tag)

    async def discard(self) -> None:
        """Deletes the draft."""
        await self._call("draft.discard")


class Draft:
    """The draft of the agent `name`. `folder` chooses among several."""

    def __init__(self, name: str, *, folder: str | None = None, server: Server | None = None) -> None:
        self.name = name
        self.folder = folder
        self._twin = AsyncDraft(name, folder=folder, server=server)
        self._twin._mode = Blocking

    diff = blocking(AsyncDraft.diff)
    apply = blocking(AsyncDraft.apply)
    checkpoint = blocking(AsyncDraft.checkpoint)
    rollback = blocking(AsyncDraft.rollback)
    discard = blocking(AsyncDraft.discard)

    def fork(self, name: str) -> Draft:
        """Returns a copy, in which a sandbox of that name goes on."""
        finish(self._twin.fork(name))
        return Draft(name, folder=self.folder, server=self._twin._server)
