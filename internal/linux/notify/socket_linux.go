package notify

import (
	"encoding/binary"
	"errors"
	"net"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxCopies bounds the sockets that are made but not yet connected or listening.
const maxCopies = 1024

type socketKind int

const (
	tcpSocket socketKind = iota
	unixSocket
	netlinkSocket
	// dnsSocket passes for UDP, but is one end of a pair that leads to the gateway.
	// No filter can see where sendmsg aims a real one.
	dnsSocket
)

// socket is the broker's copy of one of the command's. It is kept only until the
// socket is aimed, since a copy stops the command's close from taking effect.
type socket struct {
	kind socketKind
	// fd is -1 for a dnsSocket.
	fd    int
	inode uint64
}

func (s socket) release() { unix.Close(s.fd) }

type socketTable struct {
	copies recent[uint64, socket]
	// evicted are the sockets that can no longer be aimed.
	evicted recent[uint64, struct{}]
	closed  atomic.Bool
}

func (t *socketTable) put(s socket) {
	limit := maxCopies
	if t.closed.Load() {
		limit = 0
	}
	for _, old := range t.copies.put(s.inode, s, limit) {
		old.release()
		t.evicted.put(old.inode, struct{}{}, maxBound)
	}
}

func (t *socketTable) close() {
	t.closed.Store(true)
	t.put(socket{fd: -1})
}

var errUnknownSocket = errors.New("the broker has no copy of this socket")

// take removes the copy of the socket in the call's first argument.
func (t *socketTable) take(c *call) (socket, error) {
	file, err := c.descriptor(c.int(0))
	if err != nil {
		return socket{}, err
	}
	defer unix.Close(file)
	var stat unix.Stat_t
	if err := unix.Fstat(file, &stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFSOCK {
		return socket{}, unix.ENOTSOCK
	}
	if s, known := t.copies.take(stat.Ino); known {
		return s, nil
	} else if t.evicted.has(stat.Ino) {
		return socket{}, unix.ENOBUFS
	}
	return socket{}, errUnknownSocket
}

func (b *Broker) socket(c *call) error {
	const flags = unix.SOCK_NONBLOCK | unix.SOCK_CLOEXEC
	domain, kind, protocol := c.int(0), c.int(1)&^flags, c.int(2)
	s := socket{kind: tcpSocket}
	switch {
	case domain == unix.AF_INET && kind == unix.SOCK_STREAM && (protocol == 0 || protocol == unix.IPPROTO_TCP):
	case domain == unix.AF_INET && kind == unix.SOCK_DGRAM && (protocol == 0 || protocol == unix.IPPROTO_UDP):
		return b.dnsSocket(c)
	case domain == unix.AF_UNIX && (kind == unix.SOCK_STREAM || kind == unix.SOCK_SEQPACKET):
		s.kind = unixSocket
	case domain == unix.AF_NETLINK && protocol == unix.NETLINK_ROUTE: // getifaddrs
		s.kind = netlinkSocket
	case domain == unix.AF_INET || domain == unix.AF_UNIX || domain == unix.AF_NETLINK:
		return unix.EPROTONOSUPPORT
	default:
		return unix.EAFNOSUPPORT
	}
	var err error
	if s.fd, err = unix.Socket(domain, c.int(1)|unix.SOCK_CLOEXEC, protocol); err != nil {
		return err
	}
	defer s.release()
	if s.kind == tcpSocket {
		// Whatever else goes wrong, no packet leaves the machine. Undoing this takes CAP_NET_RAW.
		if err := unix.BindToDevice(s.fd, "lo"); err != nil {
			return err
		}
	}
	kept := s
	if kept.inode, err = inodeOf(s.fd); err != nil {
		return err
	}
	if kept.fd, err = unix.FcntlInt(uintptr(s.fd), unix.F_DUPFD_CLOEXEC, 0); err != nil {
		return err
	}
	b.sockets.put(kept)
	return c.give(s.fd, c.int(1)&unix.SOCK_CLOEXEC != 0)
}

func inodeOf(fd int) (uint64, error) {
	var stat unix.Stat_t
	err := unix.Fstat(fd, &stat)
	return stat.Ino, err
}

func (b *Broker) dnsSocket(c *call) error {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC|c.int(1)&unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer unix.Close(pair[0])
	outer, err := connOf[*net.UnixConn](pair[1])
	if err != nil {
		return err
	}
	inode, _ := inodeOf(pair[0]) // if it fails, connect does
	b.sockets.put(socket{dnsSocket, -1, inode})
	b.Gateway.ServeDNS(outer, func() { b.sockets.copies.take(inode) })
	return c.give(pair[0], c.int(1)&unix.SOCK_CLOEXEC != 0)
}

// connOf takes over a connected socket.
func connOf[Conn net.Conn](fd int) (Conn, error) {
	file := os.NewFile(uintptr(fd), "socket")
	defer file.Close()
	opened, err := net.FileConn(file)
	conn, _ := opened.(Conn)
	return conn, err
}

// address is a struct sockaddr, as the command gave it.
type address []byte

func (a address) family() uint16 { return binary.NativeEndian.Uint16(a) }

// onSocket serves bind and connect. act says whether the copy is still needed.
// unknown is the errno for a socket that has been aimed already.
func (b *Broker) onSocket(c *call, unknown unix.Errno, act func(*call, socket, address) (keep bool, err error)) error {
	size := c.int(2)
	if size < 2 || size > int(unsafe.Sizeof(unix.RawSockaddrAny{})) {
		return unix.EINVAL
	}
	to, err := c.readAll(1, size)
	if err != nil {
		return err
	}
	s, err := b.sockets.take(c)
	if errors.Is(err, errUnknownSocket) {
		return unknown
	} else if err != nil {
		return err
	}
	keep, err := act(c, s, to)
	if keep {
		b.sockets.put(s)
	} else {
		s.release()
	}
	return err
}

func (b *Broker) bind(c *call, s socket, to address) (keep bool, err error) {
	switch s.kind {
	case unixSocket:
		err = b.bindUnix(c, s, to)
		return err != nil, err
	case netlinkSocket:
		return false, unix.Bind(s.fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK})
	}
	at, err := to.inet()
	switch {
	case err != nil:
		return true, err
	case s.kind == dnsSocket && at.Port() != 0:
		return true, unix.EACCES
	case s.kind == dnsSocket:
		return true, nil
	}
	// A client may bind port 0 before it connects. A named port must be free again once it is closed.
	err = b.ports.bind(s, at)
	return err != nil || at.Port() == 0, err
}

func (b *Broker) connect(c *call, s socket, to address) (keep bool, err error) {
	switch s.kind {
	case netlinkSocket:
		return true, unix.EACCES
	case unixSocket:
		err = b.connectUnix(c, s, to)
		return err != nil, err
	}
	at, err := to.inet()
	const dnsPort = 53
	switch {
	case err != nil:
		return true, err
	case s.kind == dnsSocket && at.Port() != dnsPort:
		return true, unix.ENETUNREACH
	case s.kind == dnsSocket:
		return true, nil
	}
	err = b.connectTCP(s, at)
	return err != nil && !errors.Is(err, unix.EINPROGRESS), err
}
