package broker

import (
	"errors"
	"net"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/notify"
)

// maxCopies bounds the sockets that are made but not yet connected or listening.
const maxCopies = 1024

type socketKind int

const (
	tcpSocket socketKind = iota
	unixSocket
	netlinkSocket
	// dnsSocket passes for UDP, but is one end of a pair that leads to the gateway.
	// No filter can see where sendmsg sends from a real one.
	dnsSocket
)

// socket is the broker's copy of one of the command's. It is kept only until the
// socket is connected or listening, since a copy stops the command's close from taking effect.
type socket struct {
	kind socketKind
	// fd is -1 for a dnsSocket.
	fd    int
	inode uint64
}

func (s socket) release() { unix.Close(s.fd) }

type socketTable struct {
	copies recent[uint64, socket]
	// evicted are the sockets that can no longer be bound or connected.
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
func (t *socketTable) take(c *notify.Call) (socket, error) {
	file, err := c.OpenFD(c.Int(0))
	if err != nil {
		return socket{}, err
	}
	defer unix.Close(file)
	var stat unix.Stat_t
	if err := unix.Fstat(file, &stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFSOCK {
		return socket{}, unix.ENOTSOCK
	}
	s, known := t.copies.take(stat.Ino)
	if known {
		return s, nil
	}
	if t.evicted.has(stat.Ino) {
		return socket{}, unix.ENOBUFS
	}
	return socket{}, errUnknownSocket
}

func (b *Broker) socket(c *notify.Call) error {
	const flags = unix.SOCK_NONBLOCK | unix.SOCK_CLOEXEC
	domain, kind, protocol := c.Int(0), c.Int(1)&^flags, c.Int(2)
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
	s.fd, err = unix.Socket(domain, c.Int(1)|unix.SOCK_CLOEXEC, protocol)
	if err != nil {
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
	kept.inode, err = inodeOf(s.fd)
	if err != nil {
		return err
	}
	kept.fd, err = unix.FcntlInt(uintptr(s.fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	b.sockets.put(kept)
	return c.ReturnFD(s.fd, c.Int(1)&unix.SOCK_CLOEXEC != 0)
}

func inodeOf(fd int) (uint64, error) {
	var stat unix.Stat_t
	err := unix.Fstat(fd, &stat)
	return stat.Ino, err
}

func (b *Broker) dnsSocket(c *notify.Call) error {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC|c.Int(1)&unix.SOCK_NONBLOCK, 0)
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
	return c.ReturnFD(pair[0], c.Int(1)&unix.SOCK_CLOEXEC != 0)
}

// connOf takes over a connected socket.
func connOf[Conn net.Conn](fd int) (Conn, error) {
	file := os.NewFile(uintptr(fd), "socket")
	defer file.Close()
	opened, err := net.FileConn(file)
	conn, _ := opened.(Conn)
	return conn, err
}

// A socketCall binds or connects the broker's copy of a socket, and says whether the copy is still needed.
type socketCall func(c *notify.Call, s socket, to notify.Sockaddr) (keep bool, err error)

// withSocket makes a handler for bind or connect. alreadyDone is the errno for a socket
// of which the broker has no copy, because it is connected or listening already.
func (b *Broker) withSocket(act socketCall, alreadyDone unix.Errno) notify.Handler {
	return func(c *notify.Call) error {
		size := c.Int(2)
		if size < 2 || size > int(unsafe.Sizeof(unix.RawSockaddrAny{})) {
			return unix.EINVAL
		}
		to, err := c.Bytes(1, size)
		if err != nil {
			return err
		}
		s, err := b.sockets.take(c)
		if errors.Is(err, errUnknownSocket) {
			return alreadyDone
		}
		if err != nil {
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
}

// listen decides nothing. It drops the broker's copy, which would keep the port open after its server.
func (b *Broker) listen(c *notify.Call) error {
	s, err := b.sockets.take(c)
	if err == nil {
		s.release()
	}
	return notify.ErrContinue
}

func (b *Broker) bind(c *notify.Call, s socket, to notify.Sockaddr) (keep bool, err error) {
	switch s.kind {
	case unixSocket:
		err = b.bindUnix(c, s, to)
		return err != nil, err
	case netlinkSocket:
		return false, unix.Bind(s.fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK})
	}
	at, err := to.IPv4()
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

func (b *Broker) connect(c *notify.Call, s socket, to notify.Sockaddr) (keep bool, err error) {
	switch s.kind {
	case netlinkSocket:
		return true, unix.EACCES
	case unixSocket:
		err = b.connectUnix(c, s, to)
		return err != nil, err
	}
	at, err := to.IPv4()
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
