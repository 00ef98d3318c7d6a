"""Runs one module of CPython's tests for lost.py, and reports each test as `go test -v` would.

The arguments are the module, and the tests to leave out.
"""

import importlib
import os
import sys
import unittest
from collections.abc import Iterator


def say(line: str) -> None:
    # Some tests replace sys.stdout.
    os.write(1, f"\n{line}\n".encode(errors="replace"))


def name_of(test: unittest.TestCase) -> str:
    return f"{type(test).__name__}.{test.id().rpartition('.')[2]}"


class Progress(unittest.TestResult):
    """Prints the start and the outcome of each test as it happens, so that a hang can be told."""

    def startTest(self, test: unittest.TestCase) -> None:
        self.print_reasons()  # those of a class's set-up
        super().startTest(test)
        say(f"=== RUN {name_of(test)}")

    def stopTest(self, test: unittest.TestCase) -> None:
        super().stopTest(test)
        outcome = "PASS"
        if self.errors or self.failures:
            outcome = "FAIL"
        elif self.skipped:
            outcome = "SKIP"
        self.print_reasons()
        say(f"--- {outcome}: {name_of(test)}")

    def print_reasons(self) -> None:
        for reports in (self.errors, self.failures, self.skipped):
            for _, reason in reports:
                say(reason)
            reports.clear()


def tests_in(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for member in suite:
        if isinstance(member, unittest.TestSuite):
            yield from tests_in(member)
        else:
            yield member


def main(module: str, *done: str) -> None:
    # As under CPython's own runner: no test that needs the internet, a large file or much time.
    # test_socketserver asks for the network, and uses only loopback.
    resources = ["network"] if module == "test_socketserver" else []
    vars(importlib.import_module("test.support"))["use_resources"] = resources
    suite = unittest.defaultTestLoader.loadTestsFromModule(importlib.import_module(f"test.{module}"))
    progress = Progress()
    unittest.TestSuite(test for test in tests_in(suite) if name_of(test) not in done).run(progress)
    progress.print_reasons()


if __name__ == "__main__":
    main(*sys.argv[1:])
