package broker

import (
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/linux/notify"
)

// This file moves datagrams out of one socket's pair and into another's.

// forward carries what the command writes without an address, until the socket is closed or shut down.
func (n *datagramNetwork) forward(s *datagramSocket) {
	outer, err := s.outer.SyscallConn()
	for err == nil {
		var events int16
		err = outer.Read(func(fd uintptr) bool {
			events = fsutil.PendingEvents(int(fd), unix.POLLIN|unix.POLLRDHUP)
			return events != 0
		})
		n.mutex.Lock()
		noRoom := errors.Is(n.flush(s), unix.EAGAIN)
		n.mutex.Unlock()
		if noRoom {
			time.Sleep(5 * time.Millisecond)
		} else if events&unix.POLLRDHUP != 0 {
			return
		}
	}
}

// flush sends what the command has written to the socket's peer. It fails with EAGAIN if the peer has no room.
func (n *datagramNetwork) flush(s *datagramSocket) error {
	return fsutil.WithFD(s.outer, func(fd int) error {
		// The bound keeps a command that never stops writing from holding the mutex.
		for range maxArrivals {
			size, _, _, _, err := unix.Recvmsg(fd, n.buffer, nil, unix.MSG_PEEK|unix.MSG_TRUNC|unix.MSG_DONTWAIT)
			if err != nil || size == 0 && fsutil.PendingEvents(fd, unix.POLLIN|unix.POLLRDHUP)&unix.POLLRDHUP != 0 {
				return nil
			}
			if s.peer != nil && size <= len(n.buffer) {
				err = n.route(s, s.peer, packet{data: n.buffer[:size]})
			}
			if errors.Is(err, unix.EAGAIN) {
				return err
			}
			if errors.Is(err, unix.ECONNREFUSED) {
				_ = unix.Shutdown(fd, unix.SHUT_RD) // so that the next write fails
			}
			_, _, _, _, _ = unix.Recvmsg(fd, n.buffer[:1], nil, unix.MSG_DONTWAIT)
		}
		return nil
	})
}

func (n *datagramNetwork) route(s *datagramSocket, to *destination, p packet) error {
	if s.family == unix.AF_UNIX {
		return n.routeUnix(s, to, p.data)
	}
	return n.routeUDP(s, to.ip, p)
}

// deliver puts a datagram in the socket's queue.
func (s *datagramSocket) deliver(data []byte, from address, header ipHeader) error {
	s.forgetRead(0)
	err := fsutil.WithFD(s.outer, func(fd int) error {
		return unix.Send(fd, data, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
	})
	if err != nil {
		return err
	}
	s.arrivals = append(s.arrivals, arrival{len(data), from, header})
	s.queued += len(data)
	close(s.arrived)
	s.arrived = make(chan struct{})
	return nil
}

// forgetRead drops the arrivals that the command has taken by read, which is not trapped.
// The queue's length tells them. taken is how many bytes the broker itself has just taken from it.
func (s *datagramSocket) forgetRead(taken int) {
	var unread int
	_ = fsutil.WithFD(s.inner, func(fd int) (err error) {
		unread, err = unix.IoctlGetInt(fd, unix.SIOCINQ)
		return err
	})
	for s.queued > unread+taken || len(s.arrivals) > maxArrivals {
		s.forgetFirst()
	}
}

func (s *datagramSocket) forgetFirst() {
	s.queued -= s.arrivals[0].size
	s.arrivals = s.arrivals[1:]
}

// datagram is one that is received.
type datagram struct {
	data     []byte
	controls []control
	from     notify.Sockaddr
}

// take receives the next datagram, or fails with EAGAIN.
func (n *datagramNetwork) take(s *datagramSocket, peek bool) (datagram, error) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	flags := unix.MSG_DONTWAIT
	if peek {
		flags |= unix.MSG_PEEK
	}
	var size int
	err := fsutil.WithFD(s.inner, func(fd int) (err error) {
		size, _, _, _, err = unix.Recvmsg(fd, n.buffer, nil, flags)
		return err
	})
	if err != nil {
		return datagram{}, err
	}
	if peek {
		s.forgetRead(0)
	} else {
		s.forgetRead(size)
	}
	for len(s.arrivals) > 0 && s.arrivals[0].size != size {
		s.forgetFirst()
	}
	received := datagram{data: slices.Clone(n.buffer[:size])}
	if len(s.arrivals) == 0 {
		return received, nil // the socket is shut down, or another thread's read came between
	}
	if first := s.arrivals[0]; first.from != (address{}) {
		received.from = s.encode(first.from)
		received.controls = s.controlsFor(first.header)
	}
	if !peek {
		s.forgetFirst()
	}
	return received, nil
}
