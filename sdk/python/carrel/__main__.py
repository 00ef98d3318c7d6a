"""Runs the carrel command that this package uses."""

import os
import sys

from .server import binary


def main() -> None:
    os.execvp(binary(), ["carrel", *sys.argv[1:]])


if __name__ == "__main__":
    main()
