import asyncio
import os
from unittest import mock

from carrel import AsyncDraft, Draft, InvalidRequestError, RefusedError, Sandbox, Server

from .support import Case


class Drafts(Case):
    def setUp(self) -> None:
        super().setUp()
        self.box()  # The server starts before the variable is set.
        state = mock.patch.dict(os.environ, XDG_STATE_HOME=str(self.secret.parent))
        state.start()
        self.addCleanup(state.stop)

    def in_draft(self, name: str, command: str) -> str:
        with Sandbox(name=name, draft=True, on_warning=lambda _: None) as box:
            return box.run(command).stdout

    def test_a_draft_is_reviewed_forked_rolled_back_applied_and_discarded(self) -> None:
        file = self.work / "a"
        file.write_text("host\n")
        self.in_draft("alice", "echo alice >a")
        alice = Draft("alice")
        bob = alice.fork("bob")
        self.assertEqual(self.in_draft("bob", "cat a; echo bob >a"), "alice\n")
        diff = asyncio.run(AsyncDraft("bob").diff())
        self.assertEqual([(change.path, change.status) for change in diff.changes], [("a", "modified")])
        self.assertIn(b"-host\n+bob\n", diff.patch)
        with self.assertRaisesRegex(InvalidRequestError, "expect is empty"):
            bob.apply(expect="")
        self.assertEqual(file.read_text(), "host\n")
        self.assertEqual(bob.apply(expect=diff.state).applied, ["a"])
        refused = alice.apply()
        self.assertEqual((refused.ok, refused.conflicts[0].path, file.read_text()), (False, "a", "bob\n"))

        alice.checkpoint("before")
        self.in_draft("alice", "echo later >a")
        alice.rollback("before")
        self.assertEqual(self.in_draft("alice", "cat a"), "alice\n")
        alice.discard()
        self.assertRaises(RefusedError, alice.diff)

    def test_a_draft_is_found_by_the_variables_that_its_sandbox_had(self) -> None:
        with Server() as server, mock.patch.dict(os.environ, HOME=str(self.secret.parent), NOT_UTF8="\udcff"):
            del os.environ["XDG_STATE_HOME"]  # The server still has it.
            with Sandbox(name="alice", draft=True, on_warning=lambda _: None, server=server) as box:
                box.run("touch a")
            draft = Draft("alice", server=server)
            self.assertEqual([change.path for change in draft.diff().changes], ["a"])
            draft.discard()
