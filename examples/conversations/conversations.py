"""A sandbox for each conversation, on this machine or spread over many.

Each line of input is `NAME MESSAGE`. The agent here is a shell, which runs each message as a command.
Each argument is a command that leads to a `carrel serve`. With none, this machine's is used.
"""

import argparse
import asyncio
import json
import shlex
import sys
from collections import defaultdict
from collections.abc import Awaitable
from typing import TypeVar

from carrel import AsyncSandbox, CarrelError, EndedError, Server, ServerLostError

IDLE_SECONDS = 30 * 60
COMMAND_SECONDS = 60
PATIENCE_SECONDS = 30

T = TypeVar("T")


async def unless_silent(server: Server, call: Awaitable[T], seconds: float) -> T:
    """Gives up on a worker that does not answer. When a node hangs, the command that leads to it need not exit."""
    try:
        return await asyncio.wait_for(call, seconds)
    except asyncio.TimeoutError:
        await asyncio.to_thread(server.close)
        raise ServerLostError("the worker has stopped answering") from None


class Pool:
    """Puts each new conversation on the worker that has fewest."""

    def __init__(self, workers: list[str], profile: str) -> None:
        self.workers = workers
        self.profile = profile
        self.servers: dict[str, Server] = {}
        self.placed: dict[str, str] = {}
        self.boxes: dict[str, tuple[Server, AsyncSandbox]] = {}
        self.turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def server(self, worker: str) -> Server:
        # A pod that Kubernetes has replaced comes back under its old name.
        if worker not in self.servers or not self.servers[worker].alive:
            self.servers[worker] = Server(shlex.split(worker) or None)
        return self.servers[worker]

    async def start(self, name: str) -> tuple[Server, AsyncSandbox]:
        failures = []
        for worker in sorted(self.workers, key=list(self.placed.values()).count):
            self.placed[name] = worker
            try:
                server = self.server(worker)
                box = AsyncSandbox(self.profile, name=name, idle=IDLE_SECONDS, server=server)
                return server, await unless_silent(server, box.start(), PATIENCE_SECONDS)
            except CarrelError as error:
                del self.placed[name]
                if not isinstance(error, ServerLostError):
                    raise
                failures.append(str(error))
        raise ServerLostError("no worker answers: " + "; ".join(failures))

    async def answer(self, name: str, message: str) -> dict[str, object]:
        async with self.turns[name]:
            try:
                if name not in self.boxes:
                    self.boxes[name] = await self.start(name)
                server, box = self.boxes[name]
                call = box.shell().run(message, timeout=COMMAND_SECONDS)
                result = await unless_silent(server, call, COMMAND_SECONDS + PATIENCE_SECONDS)
            except CarrelError as error:
                # The command may have run, so it is not sent again. The next message gets a new sandbox.
                if isinstance(error, ServerLostError | EndedError):
                    self.boxes.pop(name, None)
                    self.placed.pop(name, None)
                return {"to": name, "error": str(error)}
        if result.reason not in ("exit", "signal"):
            return {"to": name, "error": f"the command was ended by the sandbox: {result.reason}"}
        refused = [f"{denial.kind} {denial.target}" for denial in result.denials]
        return {"to": name, "answer": result.stdout + result.stderr, "refused": refused}


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-p", "--profile", required=True, help="its name or file, on the workers")
    parser.add_argument("workers", nargs="*", default=[""])
    options = parser.parse_args()
    pool = Pool(options.workers, options.profile)

    async def reply(line: str) -> None:
        name, _, message = line.strip().partition(" ")
        print(json.dumps(await pool.answer(name, message)), flush=True)

    replies: set[asyncio.Task[None]] = set()
    while line := await asyncio.to_thread(sys.stdin.readline):
        if line.strip():
            task = asyncio.create_task(reply(line))
            replies.add(task)
            task.add_done_callback(replies.discard)
    await asyncio.gather(*replies)


if __name__ == "__main__":
    asyncio.run(main())
