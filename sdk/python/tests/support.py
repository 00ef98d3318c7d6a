"""What the tests share. They run the real binary: $CARREL_BINARY, or carrel on PATH."""

import http.server
import os
import tempfile
import threading
import time
import unittest
from collections.abc import Callable
from pathlib import Path

from carrel import Sandbox

PATIENCE = 60


class Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"a page")

    def log_message(self, *_: object) -> None:
        pass


class Case(unittest.TestCase):
    """Runs each test in a new folder, beside another that holds a secret."""

    def setUp(self) -> None:
        top = tempfile.TemporaryDirectory()
        self.addCleanup(top.cleanup)
        self.work = Path(top.name).resolve() / "work"
        self.secret = self.work.parent / "other" / "secret"
        self.work.mkdir()
        self.secret.parent.mkdir()
        self.secret.write_text("hidden")
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.work)

    def box(self) -> Sandbox:
        box = Sandbox()
        self.addCleanup(box.stop, grace=0)
        return box

    def site(self) -> str:
        """Serves a page on loopback, and returns its HOST:PORT."""
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Page)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        return f"127.0.0.1:{server.server_port}"

    def eventually(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE
        while not condition():
            self.assertLess(time.monotonic(), deadline, "the condition never came true")
            time.sleep(0.01)


def fetch(host: str) -> list[str]:
    return ["curl", "-fsS", "--noproxy", "", f"http://{host}/"]


# A command that leaves its session, and one that says whether it still runs.
SLEEPER = "setsid sleep 987 & touch started; wait"
FIND_SLEEPER = "grep -qsa '98[7]' /proc/[0-9]*/cmdline"
