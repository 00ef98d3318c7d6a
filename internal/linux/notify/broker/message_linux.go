package broker

import (
	"errors"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/linux/notify"
)

// This file serves the calls that send and receive on a datagram socket.

const (
	// maxVectors is the kernel's UIO_MAXIOV.
	maxVectors = 1024
	// maxWaiting bounds the calls that block at once.
	maxWaiting = 1024
)

// span is a struct iovec: some of the caller's memory.
type span struct{ Address, Size uint64 }

// header is a struct msghdr.
type header struct {
	Name               uint64
	NameSize, _        uint32
	Vectors, Ancillary span
	Flags, _           uint32
}

// message says where the parts of one datagram are in the caller's memory.
type message struct {
	header
	data []span
	// at is the address of the header, or 0 for sendto and recvfrom. nameSizeAt is that of the name's size.
	at, nameSizeAt uint64
}

// A transfer sends or receives one datagram without waiting, and returns its size.
type transfer func(memory notify.Memory, m message, flags int) (int, error)

func (b *Broker) send(c *notify.Call, s *datagramSocket) error {
	return b.datagrams.serve(c, s, unix.SO_SNDTIMEO, func(memory notify.Memory, m message, _ int) (int, error) {
		data, err := m.gather(memory)
		if err != nil {
			return 0, err
		}
		fields, err := m.readAncillary(memory, s.family)
		if err != nil {
			return 0, err
		}
		to, err := b.resolveName(c, s, memory, m)
		if err != nil {
			return 0, err
		}
		defer to.release()
		return len(data), b.datagrams.send(s, to, packet{data, fields})
	})
}

// resolveName is resolve for the address in a message. It returns nil if there is none.
func (b *Broker) resolveName(c *notify.Call, s *datagramSocket, memory notify.Memory, m message) (*destination, error) {
	if m.Name == 0 || m.NameSize == 0 {
		return nil, nil
	}
	if m.NameSize < 2 || m.NameSize > notify.MaxSockaddr {
		return nil, unix.EINVAL
	}
	name := make(notify.Sockaddr, m.NameSize)
	if err := memory.Read(m.Name, name); err != nil {
		return nil, err
	}
	return b.resolve(c, s, name)
}

func (n *datagramNetwork) send(s *datagramSocket, to *destination, p packet) error {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if to == nil {
		to = s.peer
	}
	switch {
	case to == nil && s.family == unix.AF_UNIX:
		return unix.ENOTCONN
	case to == nil:
		return unix.EDESTADDRREQ
	}
	// What was written before goes first.
	if err := n.flush(s); err != nil {
		return err
	}
	return n.route(s, to, p)
}

func (b *Broker) receive(c *notify.Call, s *datagramSocket) error {
	return b.datagrams.serve(c, s, unix.SO_RCVTIMEO, func(memory notify.Memory, m message, flags int) (int, error) {
		if flags&unix.MSG_ERRQUEUE != 0 {
			return 0, unix.EAGAIN
		}
		received, err := b.datagrams.take(s, flags&unix.MSG_PEEK != 0)
		if err != nil {
			return 0, err
		}
		size, err := m.scatter(memory, received)
		if flags&unix.MSG_TRUNC != 0 {
			size = len(received.data)
		}
		return size, err
	})
}

func flagsOf(c *notify.Call) int {
	if c.Number() == unix.SYS_SENDMSG || c.Number() == unix.SYS_RECVMSG {
		return c.Int(2)
	}
	return c.Int(3)
}

// serve answers the call at once if it can. Otherwise a goroutine waits, and the command's other calls go on.
func (n *datagramNetwork) serve(c *notify.Call, s *datagramSocket, timeoutOption int, move transfer) error {
	arrived := n.nextArrival(s)
	result := attempt(c, move)
	if !errors.Is(result, unix.EAGAIN) || flagsOf(c)&(unix.MSG_DONTWAIT|unix.MSG_ERRQUEUE) != 0 {
		return result
	}
	blocks, timeout := s.patience(timeoutOption)
	if !blocks {
		return result
	}
	if n.waiting.Add(1) > maxWaiting {
		n.waiting.Add(-1)
		return unix.ENOBUFS
	}
	go func() {
		defer n.waiting.Add(-1)
		c.Answer(n.wait(c, s, arrived, timeout, move))
	}()
	return notify.ErrAnswered
}

func (n *datagramNetwork) nextArrival(s *datagramSocket) <-chan struct{} {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	return s.arrived
}

// patience returns whether the command's socket blocks, and for how long. 0 is for ever.
func (s *datagramSocket) patience(timeoutOption int) (blocks bool, timeout time.Duration) {
	_ = fsutil.WithFD(s.inner, func(fd int) error {
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
		blocks = err == nil && flags&unix.O_NONBLOCK == 0
		limit, err := unix.GetsockoptTimeval(fd, unix.SOL_SOCKET, timeoutOption)
		timeout = time.Duration(limit.Nano())
		return err
	})
	return blocks, timeout
}

// wait tries again at each arrival. Nothing tells it of a signal or of room to send, so it also tries unprompted.
func (n *datagramNetwork) wait(
	c *notify.Call, s *datagramSocket, arrived <-chan struct{}, timeout time.Duration, move transfer,
) error {
	const longestPause = 100 * time.Millisecond
	var expired <-chan time.Time
	if timeout > 0 {
		expired = time.After(timeout)
	}
	for pause := time.Millisecond; ; pause = min(2*pause, longestPause) {
		select {
		case <-expired:
			return unix.EAGAIN
		case <-arrived:
		case <-time.After(pause):
			err := c.Interruption()
			if errors.Is(err, notify.ErrRestart) && timeout > 0 {
				return unix.EINTR // the kernel restarts no call that has a timeout
			}
			if err != nil {
				return err
			}
		}
		arrived = n.nextArrival(s)
		if result := attempt(c, move); !errors.Is(result, unix.EAGAIN) {
			return result
		}
	}
}

// attempt makes the call once, without waiting.
func attempt(c *notify.Call, move transfer) error {
	memory, err := c.OpenMemory()
	if err != nil {
		return err
	}
	defer memory.Close()
	var result int
	switch c.Number() {
	case unix.SYS_SENDTO, unix.SYS_RECVFROM:
		// The last argument is the name's size for one, and its address for the other.
		m := message{header: header{Name: c.Arg(4), NameSize: uint32(c.Arg(5))}, nameSizeAt: c.Arg(5)}
		m.data = []span{{c.Arg(1), c.Arg(2)}}
		result, err = move(memory, m, flagsOf(c))
	case unix.SYS_SENDMSG, unix.SYS_RECVMSG:
		result, err = moveAt(memory, c.Arg(1), flagsOf(c), move)
	default:
		result, err = moveMany(c, memory, move)
	}
	if err != nil {
		return err
	}
	return c.Return(result)
}

func moveAt(memory notify.Memory, at uint64, flags int, move transfer) (int, error) {
	m := message{at: at, nameSizeAt: at + uint64(unsafe.Offsetof(header{}.NameSize))}
	if err := memory.Load(at, &m.header); err != nil {
		return 0, err
	}
	if m.Vectors.Size > maxVectors {
		return 0, unix.EMSGSIZE
	}
	m.data = make([]span, m.Vectors.Size)
	if err := memory.Load(m.Vectors.Address, m.data); err != nil {
		return 0, err
	}
	return move(memory, m, flags)
}

// moveMany serves sendmmsg and recvmmsg. It waits only for the first datagram, as with MSG_WAITFORONE.
func moveMany(c *notify.Call, memory notify.Memory, move transfer) (count int, err error) {
	// A struct mmsghdr is a header, and then the datagram's size.
	const sizeOffset = uint64(unsafe.Sizeof(header{}))
	const stride = sizeOffset + 8
	for ; count < min(int(uint32(c.Arg(2))), maxVectors); count++ {
		at := c.Arg(1) + uint64(count)*stride
		size, err := moveAt(memory, at, flagsOf(c), move)
		if err == nil {
			err = memory.Store(at+sizeOffset, uint32(size))
		}
		if err != nil && count == 0 {
			return 0, err
		}
		if err != nil {
			break
		}
	}
	return count, nil
}

func (m message) gather(memory notify.Memory) (data []byte, err error) {
	for _, part := range m.data {
		start := len(data)
		if part.Size > uint64(maxDatagram-start) {
			return nil, unix.EMSGSIZE
		}
		data = append(data, make([]byte, part.Size)...)
		if err := memory.Read(part.Address, data[start:]); err != nil {
			return nil, err
		}
	}
	return data, nil
}

// scatter hands the caller a datagram, and returns how much of it fitted.
func (m message) scatter(memory notify.Memory, received datagram) (size int, err error) {
	for _, part := range m.data {
		rest := received.data[size:]
		rest = rest[:min(part.Size, uint64(len(rest)))]
		if err := memory.Write(part.Address, rest); err != nil {
			return 0, err
		}
		size += len(rest)
	}
	if m.Name != 0 {
		err = storeName(memory, m.Name, m.nameSizeAt, received.from)
	}
	if err != nil || m.at == 0 {
		return size, err
	}

	var flags uint32
	if size < len(received.data) {
		flags |= unix.MSG_TRUNC
	}
	ancillary, whole := encodeControls(received.controls, m.Ancillary.Size)
	if !whole {
		flags |= unix.MSG_CTRUNC
	}
	filled := span{m.Ancillary.Address, uint64(len(ancillary))}
	return size, errors.Join(
		memory.Write(filled.Address, ancillary),
		memory.Store(m.at+uint64(unsafe.Offsetof(header{}.Ancillary)), filled),
		memory.Store(m.at+uint64(unsafe.Offsetof(header{}.Flags)), flags),
	)
}
