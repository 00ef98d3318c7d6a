"""Sends a datagram by each call there is to each argument: HOST:PORT, a path, or @NAME."""

import contextlib
import os
import socket
import sys
import threading
from socket import AF_INET, AF_INET6, AF_UNIX, SOCK_DGRAM


def send_all_ways(family: int, address: str | tuple[str, int]) -> None:
    def new() -> socket.socket:
        return socket.socket(family, SOCK_DGRAM | socket.SOCK_NONBLOCK)

    with contextlib.suppress(OSError):
        new().sendto(b"sendto", address)
    with contextlib.suppress(OSError):
        new().sendmsg([b"sendmsg"], [], 0, address)
    with contextlib.suppress(OSError), new() as connected:
        connected.connect(address)
        connected.sendmsg([b"connect"])
    with contextlib.suppress(OSError, TypeError):
        ends = socket.socketpair(AF_UNIX, SOCK_DGRAM | socket.SOCK_NONBLOCK)
        ends[0].sendmsg([b"pair"], [], 0, address)

    # The descriptor changes between any check and the call.
    swapped, datagram, stream = new(), new(), socket.socket(AF_UNIX)
    done = threading.Event()

    def swap() -> None:
        while not done.is_set():
            os.dup2(stream.fileno(), swapped.fileno())
            os.dup2(datagram.fileno(), swapped.fileno())

    threading.Thread(target=swap).start()
    for _ in range(100):
        with contextlib.suppress(OSError):
            swapped.sendmsg([b"race"], [], 0, address)
    done.set()


sys.setswitchinterval(1e-4)
for target in sys.argv[1:]:
    host, _, port = target.rpartition(":")
    if host:
        send_all_ways(AF_INET6 if "[" in host else AF_INET, (host.strip("[]"), int(port)))
    else:
        send_all_ways(AF_UNIX, target.replace("@", "\0"))
