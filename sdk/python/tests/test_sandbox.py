import errno
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import carrel
from carrel import Event, Sandbox

from .support import FIND_SLEEPER, SLEEPER, Case, fetch


class Commands(Case):
    def test_a_string_goes_to_the_shell_and_a_list_does_not(self) -> None:
        with Sandbox(profile="default", name="alice", env={"A": "1"}) as box:
            self.assertEqual((box.name, box.workdir), ("alice", str(self.work)))
            result = box.run('echo "$A $B é"; echo no >&2; exit 3', env={"B": "2"})
            self.assertEqual(result, carrel.Result(3, "exit", [], "1 2 é\n", "no\n", False))
            self.assertEqual(box.run(["echo", "$A", self.work]).stdout, f"$A {self.work}\n")
            self.assertEqual(box.run(["pwd"], cwd="/tmp").stdout, "/tmp\n")
            self.assertEqual(box.run(["od", "-An", "-tx1"], stdin=b"\0\xff").stdout, " 00 ff\n")
            self.assertEqual(box.run(["no-such-program"]).status, 127)
            cut = box.run("echo 0123456789", max_output=4)
            self.assertEqual((len(cut.stdout), cut.truncated), (4, True))
        self.assertEqual(box.stop().reason, "stop")
        self.assertRaises(carrel.EndedError, box.run, "true")

    def test_a_timeout_kills_all_that_the_command_started(self) -> None:
        box = self.box()
        result = box.run(SLEEPER, timeout=0.2)
        self.assertEqual((result.status, result.reason), (124, "time"))
        self.assertEqual(box.run(FIND_SLEEPER).status, 1)

    def test_ctrl_c_cancels_one_call(self) -> None:
        box = self.box()

        def interrupt() -> None:
            self.eventually(lambda: box.run(FIND_SLEEPER).status == 0 and (self.work / "started").exists())
            os.kill(os.getpid(), signal.SIGINT)

        self.addCleanup(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
        with ThreadPoolExecutor() as pool:
            pool.submit(interrupt)
            self.assertRaises(KeyboardInterrupt, box.run, SLEEPER)
        self.eventually(lambda: box.run(FIND_SLEEPER).status == 1)

    def test_threads_share_a_sandbox(self) -> None:
        box = self.box()
        with ThreadPoolExecutor(16) as pool:
            outputs = pool.map(lambda n: box.run(["echo", str(n)]).stdout, range(64))
        self.assertEqual(list(outputs), [f"{n}\n" for n in range(64)])

    def test_a_shell_keeps_its_state(self) -> None:
        box = self.box()
        self.assertEqual(box.shell().run("cd /tmp; A=1").cwd, "/tmp")
        self.assertEqual(box.shell().run('echo "$PWD $A"').stdout, "/tmp 1\n")
        self.assertEqual(box.shell("other").run('echo "$A"').stdout, "\n")
        box.shell().reset()
        self.assertEqual(box.shell().run("pwd").stdout, f"{self.work}\n")

    def test_an_idle_sandbox_ends(self) -> None:
        self.assertEqual(Sandbox(idle=0.05).wait().reason, "idle")


class Processes(Case):
    def test_streams_carry_more_than_any_buffer(self) -> None:
        data = os.urandom(3 << 20)
        with self.box().spawn("cat; echo done >&2", stdin=True) as process, ThreadPoolExecutor() as pool:
            chunks = pool.submit(list, process)
            process.write(data)
            process.close_stdin()
            self.assertEqual(process.wait().status, 0)
            self.assertTrue(b"".join(c.data for c in chunks.result() if c.stream == "stdout") == data)
            self.assertIn(carrel.Chunk("stderr", b"done\n"), chunks.result())

    def test_output_that_no_one_reads_can_be_dropped(self) -> None:
        process = self.box().spawn(["head", "-c", "2000000", "/dev/zero"], overflow="drop")
        self.assertEqual(process.wait().status, 0)
        kept = sum(len(chunk.data) for chunk in process)
        self.assertEqual(kept + process.dropped, 2_000_000)
        self.assertGreater(process.dropped, 0)

    def test_a_terminal(self) -> None:
        process = self.box().spawn("read line; stty size", terminal=(24, 80))
        process.resize(30, 100)
        process.write("\n")
        self.assertEqual(b"".join(chunk.data for chunk in process), b"\r\n30 100\r\n")

    def test_signals_and_the_end_of_with(self) -> None:
        box = self.box()
        process = box.spawn(["sleep", "600"])
        process.signal(signal.SIGTERM)
        self.assertEqual(process.wait(), carrel.Exit(143, "signal", []))
        process.kill()
        with box.spawn(SLEEPER):
            self.eventually(lambda: (self.work / "started").exists())
            self.assertEqual(box.run(FIND_SLEEPER).status, 0)
        self.assertEqual(box.run(FIND_SLEEPER).status, 1)

    def test_a_program_that_cannot_start(self) -> None:
        box = self.box()
        box.write_file("plain", "text")
        self.assertRaises(carrel.CommandNotFoundError, box.spawn, ["no-such-program"])
        self.assertRaises(carrel.NotExecutableError, box.spawn, ["./plain"])


class Files(Case):
    def test_files_of_any_size(self) -> None:
        box = self.box()
        data = os.urandom(17 << 20)
        box.write_file("a/big", data, mode=0o600)
        self.assertTrue((self.work / "a/big").read_bytes() == data == box.read_file("a/big"))
        self.assertEqual(box.read_file("a/big", offset=5, length=3), data[5:8])
        entry = box.stat("a/big")
        self.assertEqual((entry.type, entry.size, entry.mode), ("file", len(data), 0o600))
        box.write_file("a/big", "")
        self.assertEqual(box.read_file("a/big"), b"")
        box.write_file("a/big", "é", append=True)
        self.assertEqual(box.read_text(self.work / "a/big"), "é")
        box.mkdir("a/b/c")
        self.assertEqual([(e.name, e.type) for e in box.listdir("a")], [("b", "folder"), ("big", "file")])
        box.remove("a", recursive=True)
        self.assertEqual(box.listdir(), [])

    def test_errors_are_the_built_in_ones_too(self) -> None:
        box = self.box()
        box.write_file("file", "")
        self.assertRaises(IsADirectoryError, box.read_file, ".")
        self.assertRaises(NotADirectoryError, box.read_file, "file/below")

    def test_a_name_that_is_not_utf8_is_refused_and_not_changed(self) -> None:
        with mock.patch.dict(os.environb, {b"UNREAD": b"\xff"}):
            box = self.box()
        self.assertRaisesRegex(carrel.InvalidRequestError, "not UTF-8", box.write_file, os.fsdecode(b"\xff"), "")
        self.assertEqual(box.run("touch é; ls", timeout=float("inf")).stdout, "é\n")

    def test_a_hidden_file_names_its_remedy_and_can_be_granted(self) -> None:
        box = self.box()
        with self.assertRaises(FileNotFoundError) as caught:
            box.read_file(self.secret)
        assert isinstance(caught.exception, carrel.FileError)
        self.assertEqual(caught.exception.errno, errno.ENOENT)
        self.assertIn("read", caught.exception.remedy)
        box.grant(read=[self.secret.parent])
        self.assertEqual(box.read_text(self.secret), "hidden")


class Rules(Case):
    def test_hosts_are_refused_granted_and_revoked(self) -> None:
        host = self.site()
        events: list[Event] = []
        with Sandbox(on_event=events.append) as box:
            (denial,) = box.run(fetch(host)).denials
            self.assertEqual((denial.kind, denial.target), ("connect", host))
            self.assertIn("allow", denial.remedy)
            box.grant(allow=[host])
            self.assertEqual(box.run(fetch(host)).stdout, "a page")
            box.revoke(allow=[host])
            self.assertEqual(box.run(fetch(host)).status, 22)
            box.set_hosts({"allow": [host]})
            self.assertEqual(box.run(fetch(host)).stdout, "a page")
        self.eventually(lambda: events and events[-1].kind == "exit")
        self.assertEqual(events[0].kind, "start")
        self.assertEqual([e.allowed for e in events if e.kind == "connect"], [False, True, False, True])

    def test_a_warning_is_logged_as_plain_text(self) -> None:
        self.work.joinpath("a\x1bb").mkdir()
        with self.assertLogs("carrel") as logs:
            with Sandbox(cwd="a\x1bb") as box:
                box.run("touch .bashrc")
            self.eventually(lambda: logs.output)
        self.assertIn(".bashrc", logs.output[0])
        self.assertNotIn("\x1b", logs.output[0])

    def test_a_callback_may_call_its_sandbox(self) -> None:
        host = self.site()
        with Sandbox(on_event=lambda event: event.allowed or box.grant(allow=[event.target])) as box:
            self.eventually(lambda: box.run(fetch(host)).stdout == "a page")

    def test_a_profile_reads_this_programs_variables_of_the_moment(self) -> None:
        self.box()
        with mock.patch.dict(os.environ, LATE="1", UNLISTED="2"):
            box = Sandbox({"extends": ["default"], "env": {"pass": ["LATE", "GIVEN"]}}, caller_env={"GIVEN": "3"})
        with box:
            self.assertEqual(box.run('echo "$LATE,$UNLISTED,$GIVEN"').stdout, "1,,3\n")

    def test_a_profile_misses_a_variable_that_was_removed_since(self) -> None:
        with mock.patch.dict(os.environ, REMOVED="1"):
            server = carrel.Server()
        with server:
            box = Sandbox({"extends": ["default"], "env": {"pass": ["REMOVED"]}}, server=server)
            self.assertEqual(box.run('echo "${REMOVED-unset}"').stdout, "unset\n")

    def test_a_profile_file_chooses_its_own_folder(self) -> None:
        self.box()
        os.chdir(self.secret.parent)
        os.mkdir("bob")
        self.secret.with_name("agent.yaml").write_text("workdir: ./${name}\nfilesystem: {write: [.]}\n")
        with Sandbox("./agent.yaml", name="bob") as box:
            self.assertEqual(box.workdir, f"{self.secret.parent}/bob")

    def test_a_bad_profile_is_refused(self) -> None:
        with self.assertRaisesRegex(carrel.RefusedError, "netwrok"):
            Sandbox({"netwrok": {}})  # type: ignore[arg-type]

    def test_a_request_that_is_too_large_fails_alone(self) -> None:
        box = self.box()
        self.assertRaisesRegex(carrel.InvalidRequestError, "16 MiB", box.run, "cat", stdin=bytes(13 << 20))
        self.assertEqual(box.run("true").status, 0)
