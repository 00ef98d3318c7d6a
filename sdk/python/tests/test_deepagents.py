"""The adapter's own methods, against real sandboxes. deepagents is not installed here, so its types are stand-ins."""

import asyncio
import sys
import unittest
from types import SimpleNamespace
from unittest import mock

from carrel import AsyncSandbox

from .support import FIND_SLEEPER, SLEEPER, Case

_responses = dict.fromkeys(["ExecuteResponse", "FileDownloadResponse", "FileUploadResponse"], SimpleNamespace)
_modules = {
    "deepagents.backends.protocol": SimpleNamespace(**_responses),
    "deepagents.backends.sandbox": SimpleNamespace(BaseSandbox=object),
}
with mock.patch.dict(sys.modules, _modules):
    from carrel.deepagents import CarrelSandbox


class Adapter(Case, unittest.IsolatedAsyncioTestCase):
    def test_the_model_is_told_why_a_command_failed(self) -> None:
        host = self.site()
        backend = CarrelSandbox(self.box())
        done = backend.execute("echo a >&2; echo b")
        self.assertEqual((done.output, done.exit_code), ("a\nb\n", 0))
        refused = backend.execute(f"curl -fs --noproxy '' http://{host}/")
        self.assertRegex(refused.output, f'The sandbox refused: connect "{host}".*The user can allow it')
        self.assertIn("NUL", backend.execute("echo \0").output)
        late = CarrelSandbox(self.box(), timeout=0.05).execute("sleep 600")
        self.assertEqual((late.output, late.exit_code), ("\n[Killed by the sandbox: time.]", 124))

    def test_each_file_has_its_own_outcome(self) -> None:
        backend = CarrelSandbox(self.box())
        denied, _ = backend.upload_files([("/usr/a", b""), ("src/a", b"\xff")])
        self.assertEqual(denied.error, "permission_denied")
        *failed, found = backend.download_files(["src", str(self.secret), "\0", "src/a"])
        self.assertEqual([file.error for file in failed], ["is_directory", "file_not_found", "invalid_path"])
        self.assertEqual(found.content, b"\xff")

    async def test_a_cancellation_kills_the_command_in_either_kind_of_sandbox(self) -> None:
        async with AsyncSandbox() as box:
            for backend in CarrelSandbox(box), CarrelSandbox(self.box()):
                task = asyncio.create_task(backend.aexecute(SLEEPER))
                await backend.aexecute(f"until [ -e started ] && {FIND_SLEEPER}; do sleep 0.01; done; rm started")
                task.cancel()
                await asyncio.wait([task])
                self.assertEqual(backend.execute(f"while {FIND_SLEEPER}; do sleep 0.01; done").exit_code, 0)
