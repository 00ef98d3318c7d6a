package broker

import (
	"errors"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/linux/notify"
)

// No filter can see where sendmsg sends from a real datagram socket, so the sandbox never gets one.
// It gets one end of a SOCK_SEQPACKET pair, and the broker carries each datagram from the other
// end to its receiver. read, write and poll work as they are. The calls with an address are trapped.

const (
	// maxDatagramSockets bounds those that are open at once. Each costs the supervisor two descriptors.
	maxDatagramSockets = 256
	// maxDatagram is more than a Unix socket carries with the kernel's default buffers.
	maxDatagram = 256 << 10
	// maxArrivals is more datagrams than those buffers hold.
	maxArrivals = 4096
)

// datagramNetwork has all UDP and Unix datagram sockets of a sandbox. Their ports and abstract names exist only here.
type datagramNetwork struct {
	holders   *holders
	answerDNS func(query []byte) []byte
	sockets   recent[uint64, *datagramSocket]
	// waiting counts the calls that block.
	waiting atomic.Int32

	// mutex guards the rest, and the state of each socket. Nothing waits for the sandbox while it is held.
	mutex sync.Mutex
	// all is in the order of creation.
	all []*datagramSocket
	// sweepAt is the number of sockets at which to look for closed ones.
	sweepAt int
	buffer  []byte
	closed  bool
}

type datagramSocket struct {
	family int
	inode  uint64
	// inner is a copy of the command's end, from which the broker receives on its behalf.
	inner, outer *os.File
	// handedOver is set once the command has its end.
	handedOver atomic.Bool

	local   address
	peer    *destination
	options map[option]int32
	// arrivals describe the datagrams that were put in inner's queue, and queued is the sum of their sizes.
	arrivals []arrival
	queued   int
	// arrived is closed and replaced at each arrival.
	arrived chan struct{}
	closed  bool
}

// address is that of a UDP socket, or that of a Unix socket. Its zero value is no address.
type address struct {
	ip netip.AddrPort
	// name is a path or an abstract name. A path also has a file.
	name string
	file boundSocket
}

// destination is where a datagram is sent.
type destination struct {
	address
	// A Unix destination is either a socket of the sandbox's, or the file of a granted one of the host's.
	own     *datagramSocket
	granted *os.File
}

func (d *destination) release() {
	if d != nil && d.granted != nil {
		d.granted.Close()
	}
}

type arrival struct {
	size   int
	from   address
	header ipHeader
}

func (n *datagramNetwork) socket(c *notify.Call, family int) error {
	if family == unix.AF_INET6 && !hostIPv6().sockets {
		return unix.EAFNOSUPPORT
	}
	s, err := n.add(family)
	if err != nil {
		return err
	}
	go n.forward(s)
	var number int
	err = fsutil.WithFD(s.inner, func(fd int) (err error) {
		if err := unix.SetNonblock(fd, c.Int(1)&unix.SOCK_NONBLOCK != 0); err != nil {
			return err
		}
		number, err = c.AddFD(fd, c.Int(1)&unix.SOCK_CLOEXEC != 0)
		return err
	})
	// Before the call returns, or the command could close the socket and find its port still taken.
	s.handedOver.Store(true)
	if err != nil {
		return err
	}
	return c.Return(number)
}

func (n *datagramNetwork) add(family int) (*datagramSocket, error) {
	const fewestToSweep = 32
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if len(n.all) >= max(n.sweepAt, fewestToSweep) {
		n.sweep(n.all)
		n.sweepAt = min(2*len(n.all), maxDatagramSockets)
	}
	if n.closed || len(n.all) >= maxDatagramSockets {
		return nil, unix.ENOBUFS
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	s := &datagramSocket{family: family, options: map[option]int32{}, arrived: make(chan struct{})}
	s.inode, err = inodeOf(pair[0])
	err = errors.Join(err, unix.SetNonblock(pair[1], true))
	s.inner = os.NewFile(uintptr(pair[0]), "datagram socket")
	s.outer = os.NewFile(uintptr(pair[1]), "datagram socket")
	if err != nil {
		n.remove(s)
		return nil, err
	}
	if n.buffer == nil {
		n.buffer = make([]byte, maxDatagram)
	}
	n.all = append(n.all, s)
	n.sockets.put(s.inode, s, maxDatagramSockets)
	return s, nil
}

// sweep removes those of some sockets that the sandbox has closed.
func (n *datagramNetwork) sweep(sockets []*datagramSocket) {
	var inodes []uint64
	for _, s := range sockets {
		if s.handedOver.Load() {
			inodes = append(inodes, s.inode)
		}
	}
	for _, inode := range n.holders.closed(inodes) {
		if s, known := n.sockets.get(inode); known {
			_ = n.flush(s) // what has no room by now is lost
			n.remove(s)
		}
	}
}

func (n *datagramNetwork) remove(s *datagramSocket) {
	s.closed = true
	s.inner.Close()
	s.outer.Close()
	s.peer.release()
	n.sockets.take(s.inode)
	n.all = slices.DeleteFunc(n.all, func(other *datagramSocket) bool { return other == s })
}

func (n *datagramNetwork) close() {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.closed = true
	for len(n.all) > 0 {
		n.remove(n.all[0])
	}
}

func (s *datagramSocket) encode(a address) notify.Sockaddr {
	switch {
	case s.family == unix.AF_UNIX:
		return encodeUnix(a.name)
	case !a.ip.IsValid():
		return encodeIP(s.family, anyAddress(s.family))
	}
	return encodeIP(s.family, a.ip)
}

// nameOf returns the socket's own address or its peer's. It is nil if there is no peer.
func (n *datagramNetwork) nameOf(s *datagramSocket, ofPeer bool) notify.Sockaddr {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	switch {
	case ofPeer && s.peer == nil:
		return nil
	case ofPeer:
		return s.encode(s.peer.address)
	case s.peer != nil && s.family != unix.AF_UNIX:
		return s.encode(address{ip: s.sourceFor(s.peer.ip)})
	}
	return s.encode(s.local)
}

// ifDatagram makes a handler for a call that the kernel can serve for every other socket.
func (b *Broker) ifDatagram(handle func(*notify.Call, *datagramSocket) error) notify.Handler {
	return func(c *notify.Call) error {
		if b.datagrams.sockets.isEmpty() {
			return notify.ErrContinue
		}
		inode, err := socketOf(c)
		s, isDatagram := b.datagrams.sockets.get(inode)
		if err != nil || !isDatagram {
			return notify.ErrContinue
		}
		return handle(c, s)
	}
}

func (b *Broker) bindDatagram(c *notify.Call, s *datagramSocket, to notify.Sockaddr) error {
	if s.family == unix.AF_UNIX {
		return b.bindUnixDatagram(c, s, to)
	}
	at, err := ipOf(s.family, to)
	if err != nil {
		return err
	}
	b.datagrams.mutex.Lock()
	defer b.datagrams.mutex.Unlock()
	return b.datagrams.bindUDP(s, at)
}

// resolve checks an address that a socket is to send to. The caller releases the result.
func (b *Broker) resolve(c *notify.Call, s *datagramSocket, to notify.Sockaddr) (*destination, error) {
	if s.family == unix.AF_UNIX {
		return b.resolveUnix(c, to)
	}
	return b.datagrams.resolveUDP(s, to)
}

func (b *Broker) connectDatagram(c *notify.Call, s *datagramSocket, to notify.Sockaddr) (err error) {
	var peer *destination
	if to.Family() != unix.AF_UNSPEC {
		peer, err = b.resolve(c, s, to)
		if err != nil {
			return err
		}
	}
	n := &b.datagrams
	n.mutex.Lock()
	defer n.mutex.Unlock()
	_ = n.flush(s) // what was written so far is for the former peer
	s.peer.release()
	s.peer = peer
	return nil
}
