package broker

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/linux/notify"
)

func (b *Broker) bindUnixDatagram(c *notify.Call, s *datagramSocket, to notify.Sockaddr) error {
	name, err := nameToBind(to)
	if err != nil {
		return err
	}
	n := &b.datagrams
	if len(n.nameOf(s, false)) > len(encodeUnix("")) {
		return unix.EINVAL // it is bound already
	}
	at := address{name: name}
	if !isAbstract(name) {
		b.binding.Lock()
		defer b.binding.Unlock()
		// A real socket makes the file, and is closed at once. So no one outside can send to it.
		maker, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer unix.Close(maker)
		at.file, err = b.bindPath(c, maker, to, name)
		if err != nil {
			return err
		}
	}
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if isAbstract(name) && n.boundTo(at) != nil {
		return unix.EADDRINUSE
	}
	s.local = at
	return nil
}

// boundTo returns the open socket that has an abstract name or a file.
func (n *datagramNetwork) boundTo(at address) *datagramSocket {
	// A new file can have the inode number and the time of one that is gone, so the newest counts.
	for _, s := range slices.Backward(n.all) {
		if isAbstract(at.name) && s.local.name == at.name || at.file != (boundSocket{}) && s.local.file == at.file {
			n.sweep([]*datagramSocket{s})
			if s.closed {
				return nil
			}
			return s
		}
	}
	return nil
}

func (b *Broker) resolveUnix(c *notify.Call, to notify.Sockaddr) (*destination, error) {
	name, err := unixName(to)
	if err != nil || name == "" {
		return nil, unix.EINVAL
	}
	at := address{name: name}
	if !isAbstract(name) {
		file, identity, path, err := b.findSocket(c, name)
		if err != nil {
			return nil, err
		}
		if !b.bound.has(identity) && b.Reachable(path) {
			return grantedDestination(at, os.NewFile(uintptr(file), path))
		}
		unix.Close(file)
		if !b.bound.has(identity) {
			return nil, unix.EACCES
		}
		at.file = identity
	}
	n := &b.datagrams
	n.mutex.Lock()
	defer n.mutex.Unlock()
	receiver := n.boundTo(at)
	if receiver == nil {
		return nil, unix.ECONNREFUSED
	}
	return &destination{address: receiver.local, own: receiver}, nil
}

// grantedDestination tries the socket, since a client of syslog takes EPROTOTYPE as the sign to use a stream.
func grantedDestination(at address, file *os.File) (*destination, error) {
	if err := withHostSocket(file, func(int) error { return nil }); err != nil {
		file.Close()
		return nil, err
	}
	return &destination{address: at, granted: file}, nil
}

// withHostSocket lends a real socket that is connected to a granted file. It has no name, so no reply comes back.
func withHostSocket(file *os.File, use func(socket int) error) error {
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	err = fsutil.WithFD(file, func(fd int) error { return connect(socket, &unix.SockaddrUnix{Name: notify.PathOfFD(fd)}) })
	if err != nil {
		return err
	}
	return use(socket)
}

// routeUnix fails with EAGAIN if the receiver has no room, since these datagrams are never dropped.
func (n *datagramNetwork) routeUnix(s *datagramSocket, to *destination, data []byte) error {
	switch {
	case to.granted != nil:
		return withHostSocket(to.granted, func(socket int) error {
			return unix.Send(socket, data, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
		})
	case to.own.closed || !n.holders.holds(to.own.inode):
		return unix.ECONNREFUSED
	case to.own.peer != nil && to.own.peer.own != s:
		return unix.EPERM
	}
	return to.own.deliver(data, s.local, ipHeader{})
}
