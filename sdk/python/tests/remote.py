"""Uses a sandbox through the launcher in its arguments. sdk/launcher_linux_test.go runs it."""

import os
import sys

from carrel import Sandbox, Server

with Server(sys.argv[2:]) as server, Sandbox(cwd=sys.argv[1], weak=True, server=server) as box:
    data = os.urandom(3 << 20)
    box.write_file("python", data)
    copy = b"".join(chunk.data for chunk in box.spawn(["cat", "python"]))
    print(copy == data, box.run("cat ../secret").status, box.run("sleep 600", timeout=0.1).reason)
