"""Prints what local sockets do, a fact to a line. Every backend must print what the host does."""

import errno
import os
import signal
import socket
import struct
import sys
import threading
from collections.abc import Callable
from socket import AF_INET, AF_INET6, AF_UNIX, SOCK_DGRAM, SOCK_STREAM, SOL_SOCKET

# The host decides, since a new network namespace may have ::1 where a container has none.
HAS_IPV6 = sys.argv[1] == "true"


def show(what: str, act: Callable[[], object]) -> None:
    try:
        print(what, act())
    except OSError as error:
        print(what, errno.errorcode[error.errno or 0])


def bound(family: int, kind: int, address: str | tuple[str, int]) -> socket.socket:
    made = socket.socket(family, kind)
    made.bind(address)
    return made


def udp(family: int, host: str) -> None:
    server, first, second = (bound(family, SOCK_DGRAM, (host, 0)) for _ in range(3))
    at = server.getsockname()
    print(at[0], [server.getsockopt(SOL_SOCKET, name) for name in (socket.SO_TYPE, socket.SO_DOMAIN)])
    show("twice", lambda: bound(family, SOCK_DGRAM, at))
    show("no peer", server.getpeername)
    show("nothing yet", lambda: server.recvfrom(9, socket.MSG_DONTWAIT))
    show("too long", lambda: first.sendto(bytes(70000), at))

    # A plain read comes between the calls that tell the sender.
    first.sendto(b"one", at)
    second.sendmsg([b"t", b"wo"], [], 0, at)
    first.sendto(b"", at)
    second.sendto(b"long", at)
    names = {first.getsockname(): "first", second.getsockname(): "second"}
    print(os.read(server.fileno(), 9))
    for flags in (socket.MSG_PEEK, 0, 0):
        data, sender = server.recvfrom(9, flags)
        print(data, names[sender])
    data, _, flags, sender = server.recvmsg(2)
    print(data, flags, names[sender])

    first.connect(at)
    first.send(b"written")
    first.sendto(b"addressed", at)
    print(server.recv(9), server.recv(9), first.getpeername() == at)
    second.sendto(b"stranger", first.getsockname())
    server.sendto(b"reply", first.getsockname())
    print(first.recv(9))
    server.close()
    show("free again", lambda: bound(family, SOCK_DGRAM, at).close())


def waiting() -> None:
    server = bound(AF_INET, SOCK_DGRAM, ("127.0.0.1", 0))
    threading.Timer(0.01, socket.socket(AF_INET, SOCK_DGRAM).sendto, (b"late", server.getsockname())).start()
    print(server.recvfrom(9)[0])
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        server.recvfrom(9)
    except KeyboardInterrupt:
        print("interrupted")
    server.setsockopt(SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 0, 10000))
    show("timed out", lambda: server.recvfrom(9))
    # More than can be open at once.
    for _ in range(600):
        socket.socket(AF_INET, SOCK_DGRAM).close()


def unix(prefix: str) -> None:
    server, client = bound(AF_UNIX, SOCK_DGRAM, prefix + "d1"), bound(AF_UNIX, SOCK_DGRAM, prefix + "d2")
    client.sendto(b"hello", prefix + "d1")
    data, sender = server.recvfrom(9)
    server.sendto(b"reply", sender)
    print(data, sender, client.recvfrom(9))
    show("twice", lambda: bound(AF_UNIX, SOCK_DGRAM, prefix + "d1"))
    # More than the receiver has room for, and none is dropped.
    many = [b"%d" % number for number in range(1000)]
    writer = threading.Thread(target=lambda: [client.sendto(each, prefix + "d1") for each in many])
    writer.start()
    print([server.recv(9) for _ in many] == many)
    writer.join()
    server.close()
    show("gone", lambda: client.sendto(b"hello", prefix + "d1"))

    long = prefix + "s" * (107 - len(prefix))
    listener, caller = bound(AF_UNIX, SOCK_STREAM, long), bound(AF_UNIX, SOCK_STREAM, prefix + "caller")
    listener.listen()
    caller.connect(long)
    print(listener.getsockname(), caller.getsockname(), caller.getpeername())


def pair() -> None:
    left, right = socket.socketpair(AF_UNIX, SOCK_DGRAM)
    left.send(b"one")
    socket.send_fds(left, [b"two"], [0])
    print(right.getsockopt(SOL_SOCKET, socket.SO_TYPE), right.recv(9), len(socket.recv_fds(right, 9, 1)[1]))


def tcp(family: int, host: str) -> None:
    server = socket.create_server((host, 0), family=family)
    at = server.getsockname()[:2]
    show("twice", lambda: socket.create_server(at, family=family))
    server.close()
    bound(family, SOCK_STREAM, at).close()
    server = socket.create_server(at, family=family)
    show("twice by name", lambda: socket.create_server(at, family=family))
    with bound(family, SOCK_STREAM, (host, 0)) as spare:
        source = spare.getsockname()[:2]
    client = socket.create_connection(at, source_address=source)
    server.accept()[0].send(b"hello")
    print(client.recv(9), server.getsockname()[:2] == client.getpeername()[:2] == at, client.getsockname()[:2] == source)


def tcp_wildcards() -> None:
    unbound = socket.socket()
    unbound.listen()
    socket.create_connection(("127.0.0.1", unbound.getsockname()[1]))
    print(unbound.getsockname()[0])
    if HAS_IPV6:
        both = socket.create_server(("::", 0), family=AF_INET6, dualstack_ipv6=True)
        for host in ("127.0.0.1", "::1"):
            print(both.getsockname()[0], socket.create_connection((host, both.getsockname()[1])).getpeername()[0])


for family, host in [(AF_INET, "127.0.0.1")] + [(AF_INET6, "::1")] * HAS_IPV6:
    udp(family, host)
    tcp(family, host)
tcp_wildcards()
waiting()
unix("")
unix("\0" + os.environ["UNIQUE"])
pair()
