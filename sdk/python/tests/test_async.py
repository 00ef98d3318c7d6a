import asyncio
import threading
import unittest

import carrel
from carrel import AsyncSandbox, Sandbox, Server

from .support import FIND_SLEEPER, PATIENCE, SLEEPER, Case, fetch


class Async(Case, unittest.IsolatedAsyncioTestCase):
    async def test_both_classes_have_the_same_methods(self) -> None:
        pairs = [(AsyncSandbox, Sandbox), (carrel.AsyncProcess, carrel.Process), (carrel.AsyncShell, carrel.Shell)]
        for twin, blocking in pairs:
            public = {name for name in vars(twin) if not name.startswith("_")}
            self.assertEqual(public - {"start"} - set(vars(blocking)), set())

    async def test_many_sandboxes_are_apart(self) -> None:
        async def work(number: int) -> str:
            async with AsyncSandbox(name=f"agent{number}") as box:
                await box.write_file(f"/tmp/note{number}", box.name)
                return (await box.run("cat /tmp/note*")).stdout

        self.assertEqual(await asyncio.gather(*map(work, range(20))), [f"agent{n}" for n in range(20)])

    async def test_cancelling_a_task_kills_its_command(self) -> None:
        async with AsyncSandbox() as box:
            task = asyncio.create_task(box.run(SLEEPER))
            await box.run("until [ -e started ]; do sleep 0.01; done")
            self.assertEqual((await box.run(FIND_SLEEPER)).status, 0)
            task.cancel()
            with self.assertRaises(asyncio.CancelledError):
                await task
            self.assertEqual((await box.run(f"while {FIND_SLEEPER}; do sleep 0.01; done", timeout=60)).status, 0)

    async def test_a_cancelled_start_leaves_no_sandbox(self) -> None:
        with Server() as server:
            task = asyncio.create_task(AsyncSandbox(server=server).start())
            await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])
            self.eventually(lambda: not server._requests)
            self.eventually(lambda: not server.request("sandbox.list", {}).result()["sandboxes"])

    async def test_a_process_and_callbacks_in_the_loop(self) -> None:
        threads = set()
        async with AsyncSandbox(on_event=lambda _: threads.add(threading.current_thread())) as box:
            process = await box.spawn(["cat"], stdin=True)
            await process.write("hi")
            await process.close_stdin()
            self.assertEqual([chunk.data async for chunk in process], [b"hi"])
        self.assertEqual(threads, {threading.current_thread()})

    async def test_a_callback_may_be_a_coroutine(self) -> None:
        targets: asyncio.Queue[str] = asyncio.Queue()
        host = self.site()

        async def hear(event: carrel.Event) -> None:
            await asyncio.sleep(0)
            if event.kind == "connect":
                await targets.put(event.target)

        async with AsyncSandbox(on_event=hear) as box:
            await box.run(fetch(host))
            self.assertEqual(await asyncio.wait_for(targets.get(), PATIENCE), host)

    async def test_a_sandbox_that_has_not_started(self) -> None:
        with self.assertRaisesRegex(carrel.CarrelError, "has not started"):
            await AsyncSandbox().run("true")
