"""The Python SDK's side of scripts/bench/sdk.go."""

import asyncio
import sys
import time

from carrel import AsyncSandbox, Sandbox

PROFILE, MODE = sys.argv[1:]


async def crowd(size: int) -> None:
    boxes = await asyncio.gather(*(AsyncSandbox(PROFILE, name=f"agent{n}").start() for n in range(size)))
    # Each command waits for its input, so all of them run before any is given it.
    commands = await asyncio.gather(*(box.spawn("cat >/tmp/$CARREL; cat /tmp/agent*", stdin=True) for box in boxes))

    async def finish(n: int) -> None:
        await commands[n].write(boxes[n].id)
        await commands[n].close_stdin()
        assert b"".join([chunk.data async for chunk in commands[n]]).decode() == boxes[n].id
        assert await boxes[n].read_text(f"/tmp/agent{n}") == boxes[n].id
        await boxes[n].stop()

    await asyncio.gather(*map(finish, range(size)))


async def main() -> None:
    blocking = Sandbox(PROFILE)
    box = await AsyncSandbox(PROFILE).start()
    for line in sys.stdin:
        began = time.perf_counter_ns()
        if line == "run\n":
            result = blocking.run(["true"]) if MODE == "sync" else await box.run(["true"])
            assert result.status == 0
        else:
            await crowd(int(line.split()[1]))
        print(time.perf_counter_ns() - began, flush=True)


asyncio.run(main())
