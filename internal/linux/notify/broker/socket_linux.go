package broker

import (
	"errors"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/notify"
)

// maxCopies bounds the sockets that are made but not yet connected or listening.
const maxCopies = 1024

// socket is the broker's copy of a TCP, Unix stream or netlink socket. It is kept only until the
// socket is connected or listening, since a copy stops the command's close from taking effect.
type socket struct {
	family, fd int
	inode      uint64
	// hasName is set once it is bound to a port or a name of the command's choice.
	hasName bool
}

func (s socket) release() { unix.Close(s.fd) }

type socketTable struct {
	holders *holders
	copies  recent[uint64, socket]
	// evicted are the sockets that can no longer be bound or connected.
	evicted             recent[uint64, struct{}]
	closed, sweepsLater atomic.Bool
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
	if s.hasName {
		t.sweepLater()
	}
}

// sweep frees the names of sockets that were bound and then closed. It reports whether there were any.
func (t *socketTable) sweep() bool {
	var named []uint64
	for _, s := range t.copies.values() {
		if s.hasName {
			named = append(named, s.inode)
		}
	}
	closed := t.holders.closed(named)
	for _, inode := range closed {
		if s, known := t.copies.take(inode); known {
			s.release()
		}
	}
	if len(closed) < len(named) {
		t.sweepLater()
	}
	return len(closed) > 0
}

// sweepLater is for the host's sake, whose servers cannot take a port that a copy holds.
func (t *socketTable) sweepLater() {
	if t.sweepsLater.CompareAndSwap(false, true) {
		time.AfterFunc(time.Second, func() {
			t.sweepsLater.Store(false)
			t.sweep()
		})
	}
}

func (t *socketTable) close() {
	t.closed.Store(true)
	t.put(socket{fd: -1}) // the limit is 0 now, so this releases every copy
}

var errUnknownSocket = errors.New("the broker has no copy of this socket")

// take removes the copy of a socket.
func (t *socketTable) take(inode uint64) (socket, error) {
	s, known := t.copies.take(inode)
	if known {
		return s, nil
	}
	if t.evicted.has(inode) {
		return socket{}, unix.ENOBUFS
	}
	return socket{}, errUnknownSocket
}

// socketOf returns the inode of the socket in the call's first argument.
func socketOf(c *notify.Call) (uint64, error) {
	var stat unix.Stat_t
	err := unix.Stat(c.ProcPath("fd/"+strconv.Itoa(c.Int(0))), &stat)
	switch {
	case errors.Is(err, unix.ENOENT):
		return 0, unix.EBADF
	case err != nil:
		return 0, err
	case stat.Mode&unix.S_IFMT != unix.S_IFSOCK:
		return 0, unix.ENOTSOCK
	}
	return stat.Ino, c.CheckWaiting()
}

const socketFlags = unix.SOCK_NONBLOCK | unix.SOCK_CLOEXEC

func (b *Broker) socket(c *notify.Call) error {
	family, kind, protocol := c.Int(0), c.Int(1)&^socketFlags, c.Int(2)
	isIP := family == unix.AF_INET || family == unix.AF_INET6
	switch {
	case isIP && kind == unix.SOCK_STREAM && (protocol == 0 || protocol == unix.IPPROTO_TCP):
	case isIP && kind == unix.SOCK_DGRAM && (protocol == 0 || protocol == unix.IPPROTO_UDP),
		family == unix.AF_UNIX && kind == unix.SOCK_DGRAM && (protocol == 0 || protocol == unix.AF_UNIX):
		return b.datagrams.socket(c, family)
	case family == unix.AF_UNIX && (kind == unix.SOCK_STREAM || kind == unix.SOCK_SEQPACKET):
	case family == unix.AF_NETLINK && protocol == unix.NETLINK_ROUTE: // getifaddrs
	case isIP || family == unix.AF_UNIX || family == unix.AF_NETLINK:
		return unix.EPROTONOSUPPORT
	default:
		return unix.EAFNOSUPPORT
	}
	fd, err := unix.Socket(family, c.Int(1)|unix.SOCK_CLOEXEC, protocol)
	if err != nil {
		return err
	}
	kept := socket{family: family, fd: fd}
	number, err := handOver(c, &kept)
	if err != nil {
		kept.release()
		return err
	}
	// By the time that the call returns, the table's copy must be the only one here.
	b.sockets.put(kept)
	return c.Return(number)
}

// handOver gives the caller a descriptor for a new socket, and returns its number there.
func handOver(c *notify.Call, s *socket) (number int, err error) {
	if s.family == unix.AF_INET || s.family == unix.AF_INET6 {
		// Whatever else goes wrong, no packet leaves the machine. Undoing this takes CAP_NET_RAW.
		if err := unix.BindToDevice(s.fd, "lo"); err != nil {
			return -1, err
		}
	}
	s.inode, err = inodeOf(s.fd)
	if err != nil {
		return -1, err
	}
	return c.AddFD(s.fd, c.Int(1)&unix.SOCK_CLOEXEC != 0)
}

func inodeOf(fd int) (uint64, error) {
	var stat unix.Stat_t
	err := unix.Fstat(fd, &stat)
	return stat.Ino, err
}

type (
	// A streamCall binds or connects the broker's copy of a socket, and says whether the copy is still needed.
	streamCall   func(c *notify.Call, s *socket, to notify.Sockaddr) (keep bool, err error)
	datagramCall func(c *notify.Call, s *datagramSocket, to notify.Sockaddr) error
)

// withSocket makes a handler for bind or connect. alreadyDone is the errno for a socket
// of which the broker has no copy, because it is connected or listening already.
func (b *Broker) withSocket(onStream streamCall, onDatagram datagramCall, alreadyDone unix.Errno) notify.Handler {
	return func(c *notify.Call) error {
		inode, err := socketOf(c)
		if err != nil {
			return err
		}
		to, err := c.Sockaddr(1)
		if err != nil {
			return err
		}
		if s, isDatagram := b.datagrams.sockets.get(inode); isDatagram {
			return onDatagram(c, s, to)
		}
		s, err := b.sockets.take(inode)
		if errors.Is(err, errUnknownSocket) {
			return alreadyDone
		}
		if err != nil {
			return err
		}
		keep, err := onStream(c, &s, to)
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
	inode, err := socketOf(c)
	if err != nil {
		return notify.ErrContinue
	}
	if b.datagrams.sockets.has(inode) {
		return unix.EOPNOTSUPP
	}
	s, err := b.sockets.take(inode)
	if err != nil {
		return notify.ErrContinue
	}
	defer s.release()
	// The kernel would bind it to a port that no one knows to be the sandbox's.
	if at := localAddress(s.fd); at.IsValid() && at.Port() == 0 {
		if err := b.bindTCP(&s, anyAddress(s.family)); err != nil {
			return err
		}
	}
	return notify.ErrContinue
}

func (b *Broker) bind(c *notify.Call, s *socket, to notify.Sockaddr) (keep bool, err error) {
	if s.family == unix.AF_NETLINK {
		return false, unix.Bind(s.fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK})
	}
	try := func() error {
		if s.family == unix.AF_UNIX {
			return b.bindUnix(c, s, to)
		}
		at, err := ipOf(s.family, to)
		if err != nil {
			return err
		}
		return b.bindTCP(s, at)
	}
	err = try()
	if errors.Is(err, unix.EADDRINUSE) {
		// The name may be held only by the broker's copy of a socket that the command has closed.
		if freed := b.sockets.sweep(); freed {
			err = try()
		}
	}
	return true, err // a client may bind before it connects
}

func (b *Broker) connect(c *notify.Call, s *socket, to notify.Sockaddr) (keep bool, err error) {
	switch s.family {
	case unix.AF_NETLINK:
		return true, unix.EACCES
	case unix.AF_UNIX:
		err = b.connectUnix(c, s, to)
		return err != nil, err
	}
	at, err := ipOf(s.family, to)
	if err != nil {
		return true, err
	}
	err = b.connectTCP(s, destinationOf(at))
	return !isUnderWay(err), err
}

// isUnderWay reports whether a connect has succeeded or may yet.
func isUnderWay(err error) bool { return err == nil || errors.Is(err, unix.EINPROGRESS) }
