#!/usr/bin/env python3
"""Runs CPython's and Go's own tests outside and inside carrel, and prints those that pass only outside.

    scripts/lost.py                            every suite, on every backend
    scripts/lost.py -b landlock net test_pty   two suites, on one backend

Each suite runs in new network and pid namespaces, so it reaches only loopback and leaves no process behind.
Root runs it as the user nobody. It needs Go, unshare, setpriv, ip, and CPython's test package, which
Debian calls libpython3.11-testsuite. The status is 1 if a test hangs or a suite cannot run.
"""

import argparse
import json
import os
import re
import select
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

PYTHON_SUITES = """
    test_socket test_multiprocessing_fork test_signal test_subprocess test_logging test_selectors
    test_asyncio.test_events test_asyncio.test_sock_lowlevel test_asyncio.test_streams test_asyncio.test_unix_events
    test_socketserver test_httpservers test_ftplib test_select test_poll test_epoll
    test_os test_posix test_resource test_pwd test_grp test_pty test_openpty
    test_fcntl test_fileio test_glob test_mmap test_pathlib test_shutil test_stat test_tempfile
""".split()  # noqa: SIM905
GO_SUITES = ["net", "os", "os/exec", "os/signal", "os/user", "path/filepath", "syscall"]
BACKENDS = ["native", "bwrap", "landlock"]
OUTSIDE = "outside"
NOBODY = 65534
SCRIPTS = Path(__file__).resolve().parent

# A line of `go test -v`, which lost_unittest.py prints too. Subtests count with their parent.
PROGRESS = re.compile(r"(?:=== (RUN|PAUSE|CONT) +|--- (PASS|FAIL|SKIP): )([^\s/]+)(?: \(.*\))?$")

# Results give each test's outcome: PASS, FAIL, SKIP, HANG or CRASH.
Results = dict[str, str]


@dataclass
class Options:
    """The command line."""

    suites: list[str] = field(default_factory=list)
    backend: list[str] = field(default_factory=list)
    carrel: Path | None = None
    python: str = "/usr/bin/python3"
    keep: Path | None = None
    jobs: int = 4
    patience: float = 60


def parse_options() -> Options:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="*", help="modules of CPython's tests (test_*), and packages of Go's")
    parser.add_argument("-b", "--backend", action="append", choices=BACKENDS, help="may be repeated; default: all")
    parser.add_argument("--carrel", type=Path, help="the binary; default: build one")
    parser.add_argument("--python", help="an interpreter below /usr; default: /usr/bin/python3")
    parser.add_argument("--keep", type=Path, help="a folder for the logs and the outside results, which are reused")
    parser.add_argument("--jobs", type=int, help="suites to run at once; default: 4")
    parser.add_argument("--patience", type=float, help="seconds of silence that count as a hang; default: 60")
    return parser.parse_args(namespace=Options())


def isolated(command: list[str]) -> list[str]:
    """Wraps a command in new namespaces, and takes the rights away that it took to make them."""
    unshare = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child"]
    drop = ["setpriv", "--inh-caps=-all", "--ambient-caps=-all"]
    if os.getuid() == 0:
        drop += [f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    else:
        unshare += ["--map-current-user", "--keep-caps"]
    # The shell stays as pid 1, to reap orphans.
    return [*unshare, "sh", "-c", 'PATH=$PATH:/usr/sbin:/sbin ip link set lo up && "$@"; exit', "sh", *drop, *command]


def lines_of(process: "subprocess.Popen[bytes]", patience: float) -> Iterator[str]:
    """Yields a process's output, and raises TimeoutError if it falls silent."""
    assert process.stdout
    unfinished = b""
    while select.select([process.stdout], [], [], patience)[0]:
        data = os.read(process.stdout.fileno(), 1 << 16)
        if not data:
            return
        *lines, unfinished = (unfinished + data).split(b"\n")
        yield from (line.decode(errors="replace") for line in lines)
    raise TimeoutError


class Runner:
    """Runs suites, with its programs, logs and results in one folder."""

    def __init__(self, options: Options, folder: Path) -> None:
        self.options = options
        self.folder = folder
        self.tools = folder / "tools"
        self.tools.mkdir(parents=True, exist_ok=True)
        self.goroot = subprocess.check_output(["go", "env", "GOROOT"], text=True).strip()
        shutil.copy(SCRIPTS / "lost_unittest.py", self.tools)
        if options.carrel:
            shutil.copy(options.carrel, self.tools / "carrel")
        else:
            subprocess.run([SCRIPTS / "build", self.tools / "carrel"], check=True)

    def command(self, suite: str, done: list[str]) -> list[str]:
        """Returns the command that runs a suite's tests, but for those that are done."""
        if suite.startswith("test_"):
            return [self.options.python, str(self.tools / "lost_unittest.py"), suite, *done]
        binary = self.tools / (suite.replace("/", "-") + ".test")
        if not binary.exists():
            subprocess.run(["go", "test", "-c", "-vet=off", "-o", binary, suite], check=True, cwd=self.goroot)
        skip = "-test.skip=^(" + "|".join(done) + ")$"
        # The tests read their package's source.
        return ["env", "-C", f"{self.goroot}/src/{suite}", str(binary), "-test.v", "-test.short", skip]

    def confined(self, place: str, command: list[str]) -> list[str]:
        if place == OUTSIDE:
            return command
        grants = ["--read", str(self.tools), "--read", self.goroot, "--env", "GOCACHE"]
        return [str(self.tools / "carrel"), "run", "--quiet", "--weak", "--backend", place, *grants, "--", *command]

    def attempt(self, suite: str, place: str, results: Results, world: Path) -> bool:
        """Runs the tests that have no result yet. Returns whether one of them cut the run short."""
        for each in (world, world / "home", world / "work"):
            each.mkdir(exist_ok=True)
            if os.getuid() == 0:
                os.chown(each, NOBODY, NOBODY)
        # Without a cache, the few tests that would compile Go's library fail at once, outside too.
        env = {"PATH": "/usr/bin:/bin", "HOME": str(world / "home"), "LANG": "C.UTF-8", "GOCACHE": "off"}
        command = isolated(self.confined(place, self.command(suite, list(results))))
        running: set[str] = set()
        ending = "CRASH"
        with (
            self.path(suite, place, "log").open("a") as log,
            subprocess.Popen(
                command,
                cwd=world / "work",
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            ) as process,
        ):
            try:
                for line in lines_of(process, self.options.patience):
                    print(line, file=log)
                    follow(line, running, results)
            except TimeoutError:
                ending = "HANG"
            finally:
                process.kill()
        results.update(dict.fromkeys(running, ending))
        return bool(running)

    def path(self, suite: str, place: str, extension: str) -> Path:
        return self.folder / f"{suite.replace('/', '-')}.{place}.{extension}"

    def run(self, suite: str, place: str) -> Results:
        saved = self.path(suite, place, "json")
        results: Results = {}
        if place == OUTSIDE and saved.exists():
            results = json.loads(saved.read_text())
            return results
        self.path(suite, place, "log").unlink(missing_ok=True)
        with tempfile.TemporaryDirectory(prefix="lost", dir="/var/tmp") as world:
            while self.attempt(suite, place, results, Path(world)):
                pass
        if results:
            saved.write_text(json.dumps(results, indent=0))
        return results

    def run_everywhere(self, suite: str, backends: list[str]) -> dict[str, Results]:
        return {place: self.run(suite, place) for place in [OUTSIDE, *backends]}


def follow(line: str, running: set[str], results: Results) -> None:
    """Notes what a line of output says about a test."""
    match = PROGRESS.search(line)
    if not match:
        return
    change, outcome, test = match.groups()
    if change in ("RUN", "CONT"):
        running.add(test)
    elif test in running:
        running.remove(test)
        if outcome:
            results[test] = outcome


def report(backend: str, suites: dict[str, dict[str, Results]]) -> bool:
    """Prints what a backend loses. Returns whether every suite ran, and no test hung."""
    passed = 0
    losses = []
    all_ran = True
    for suite, places in suites.items():
        expected = [test for test, outcome in places[OUTSIDE].items() if outcome == "PASS"]
        passed += len(expected)
        if not places[OUTSIDE] or not places[backend]:
            print(f"{backend}: {suite} did not run; --keep keeps its log")
            all_ran = False
        for test in expected:
            outcome = places[backend].get(test, "UNRUN")
            if outcome != "PASS":
                losses.append(outcome)
                print(f"{backend}: {outcome:5} {suite} {test}")
    hangs = losses.count("HANG")
    print(f"{backend}: {len(losses)} lost of {passed} that pass outside; {hangs} of those hang")
    return all_ran and hangs == 0


def main() -> int:
    options = parse_options()
    suites = options.suites or PYTHON_SUITES + GO_SUITES
    backends = options.backend or BACKENDS
    os.umask(0o022)
    with tempfile.TemporaryDirectory(prefix="lost", dir="/var/tmp") as temporary:
        os.chmod(temporary, 0o755)
        runner = Runner(options, (options.keep or Path(temporary)).resolve())
        with ThreadPoolExecutor(options.jobs) as pool:
            results = pool.map(lambda suite: runner.run_everywhere(suite, backends), suites)
            by_suite = dict(zip(suites, results, strict=True))
    verdicts = [report(backend, by_suite) for backend in backends]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
