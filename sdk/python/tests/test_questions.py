import asyncio
import http.client
import unittest
from collections.abc import Callable
from typing import Any

from carrel import AsyncSandbox, Profile, Question, Sandbox

from .support import PATIENCE, Case, fetch


def asking(host: str, timeout: str = "60s") -> Profile:
    return {"extends": ["default"], "network": {"ask": [host], "ask_timeout": timeout}}


class Questions(Case, unittest.IsolatedAsyncioTestCase):
    def test_only_true_allows(self) -> None:
        host = self.site()
        answers: list[Callable[[], Any]] = [lambda: False, lambda: "yes", lambda: 1 / 0, lambda: True]

        def ask(question: Question) -> Any:
            self.assertEqual(f"{question.host}:{question.port}", host)
            return answers.pop(0)()

        with Sandbox(asking(host), on_ask=ask) as box, self.assertLogs("carrel") as logs:
            self.assertEqual([box.run(fetch(host)).status for _ in range(5)], [22, 22, 22, 0, 0])
        self.assertEqual(len(logs.output), 1)
        self.assertIn("ZeroDivisionError", logs.output[0])

    async def test_a_coroutine_answers(self) -> None:
        async def ask(_: Question) -> bool:
            return (await box.run("true")).status == 0

        host = self.site()
        async with AsyncSandbox(asking(host), on_ask=ask) as box:
            self.assertEqual((await box.run(fetch(host))).stdout, "a page")

    async def test_a_question_that_is_over_cancels_its_coroutine(self) -> None:
        cancelled = asyncio.Event()

        async def ask(_: Question) -> bool:
            try:
                return await asyncio.sleep(600, True)
            finally:
                cancelled.set()

        host = self.site()
        async with AsyncSandbox(asking(host, "1s"), on_ask=ask) as box:
            self.assertEqual((await box.run(fetch(host))).status, 22)
            await asyncio.wait_for(cancelled.wait(), PATIENCE)

    def test_a_server_inside_can_be_published(self) -> None:
        box = self.box()
        box.write_file("page", "inside")
        box.spawn("python3 -u -m http.server -b 127.0.0.1 3000", overflow="drop").read()
        connection = http.client.HTTPConnection("127.0.0.1", box.publish(3000))
        self.addCleanup(connection.close)
        connection.request("GET", "/page")
        self.assertEqual(connection.getresponse().read(), b"inside")
