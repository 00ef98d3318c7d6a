import json
import os
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import carrel
from carrel import Sandbox, Server, ServerLostError
from carrel.server import binary, shared

from .support import PATIENCE, SLEEPER, Case


def running() -> list[str]:
    listed = subprocess.run([binary(), "ps", "--json"], capture_output=True, check=True, text=True).stdout
    return [agent["run"] for agent in json.loads(listed)]


class Servers(Case):
    def test_a_dead_server_fails_every_call_and_is_replaced(self) -> None:
        with Sandbox() as box, ThreadPoolExecutor() as pool:
            process = box.spawn(["sleep", "600"])
            calls: list[Future[Any]] = [pool.submit(box.run, SLEEPER), pool.submit(box.wait), pool.submit(process.read)]
            self.eventually((self.work / "started").exists)
            shared()._child.kill()
            for call in calls:
                self.assertIsInstance(call.exception(PATIENCE), ServerLostError)
            self.assertRaisesRegex(ServerLostError, "exited with status -9", box.read_file, "started")
        self.assertEqual(self.box().run("true").status, 0)

    def test_a_launcher_that_fails_says_why(self) -> None:
        for script, why in [("echo no route >&2; exit 7", "status 7\nno route"), ("echo Welcome; exec cat", "Welcome")]:
            with self.assertRaisesRegex(ServerLostError, why):
                Sandbox(server=Server(["sh", "-c", script]))
        with mock.patch.dict(os.environ, CARREL_BINARY="/missing"), self.assertRaises(ServerLostError) as caught:
            Server()
        self.assertIn("CARREL_BINARY", caught.exception.remedy)

    def test_a_launcher_is_a_list(self) -> None:
        self.assertRaisesRegex(TypeError, r"\['carrel', 'serve'\]", Server, "carrel serve")

    def test_a_launched_server_gets_none_of_this_programs_variables(self) -> None:
        with mock.patch.dict(os.environ, MINE="1"), Server(["env", "-u", "MINE", binary(), "serve"]) as server:
            box = Sandbox({"extends": ["default"], "env": {"pass": ["MINE"]}}, server=server)
            self.assertEqual(box.run('echo "$MINE"').stdout, "\n")
        self.assertRaisesRegex(ServerLostError, "closed", box.run, "true")
        self.assertNotIn(box.id, running())

    def test_sandboxes_end_with_the_program_even_if_it_has_forked(self) -> None:
        program = """
import os, sys, carrel
box = carrel.Sandbox()
if os.fork() == 0:
    print(box.id, carrel.Sandbox().run("echo own").stdout, end="", flush=True)
sys.stdin.read()
"""
        env = {**os.environ, "PYTHONPATH": str(Path(carrel.__file__).parent.parent), "PYTHONWARNINGS": "ignore"}
        pipe = subprocess.PIPE
        with subprocess.Popen([sys.executable, "-c", program], env=env, stdin=pipe, stdout=pipe, text=True) as parent:
            assert parent.stdout
            run, output = parent.stdout.readline().split()
            self.assertEqual(output, "own")
            self.assertIn(run, running())
            parent.kill()
            self.eventually(lambda: run not in running())
