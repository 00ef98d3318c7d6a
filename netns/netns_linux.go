package netns

import (
	"fmt"
	"net"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
)

// Namespace is a network namespace that other processes live in.
type Namespace struct {
	// Send, if set, writes a request to a netlink socket in this process's stead, after the kernel has refused that.
	Send func(fd int, request []byte) error

	socket func(domain, kind int) (int, error)
}

// New returns the namespace in which socket makes sockets. They must be
// non-blocking and close-on-exec, and of protocol 0.
func New(socket func(domain, kind int) (fd int, err error)) *Namespace {
	return &Namespace{socket: socket}
}

// Listen listens for TCP connections.
func (n *Namespace) Listen(at netip.AddrPort) (net.Listener, error) {
	return n.listen(at, func(int) error { return nil })
}

// Intercept is Listen, even where a server inside already has the port on every
// address. The kernel prefers the listener with the exact address.
func (n *Namespace) Intercept(at netip.AddrPort) (net.Listener, error) {
	// TCP_REPAIR is the one way to share a port without the other socket's consent.
	listener, err := n.listen(at, func(fd int) error {
		return unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_REPAIR, unix.TCP_REPAIR_ON)
	})
	if err != nil {
		return nil, err
	}
	return repairedListener{listener}, nil
}

// repairedListener turns off the repair mode that its connections inherit.
type repairedListener struct{ net.Listener }

func (l repairedListener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if tcp, ok := accepted.(*net.TCPConn); ok {
		err = fsutil.WithFD(tcp, func(fd int) error {
			return unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_REPAIR, unix.TCP_REPAIR_OFF_NO_WP)
		})
		if err != nil {
			tcp.Close()
			return nil, err
		}
	}
	return accepted, err
}

func (n *Namespace) listen(at netip.AddrPort, prepare func(fd int) error) (net.Listener, error) {
	file, err := n.open(at, unix.SOCK_STREAM, func(fd int) error {
		if err := prepare(fd); err != nil {
			return err
		}
		if err := bind(fd, at); err != nil {
			return err
		}
		return unix.Listen(fd, unix.SOMAXCONN)
	})
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s inside: %w", at, err)
	}
	defer file.Close()
	return net.FileListener(file)
}

// ListenPacket listens for UDP packets.
func (n *Namespace) ListenPacket(at netip.AddrPort) (net.PacketConn, error) {
	file, err := n.open(at, unix.SOCK_DGRAM, func(fd int) error { return bind(fd, at) })
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s inside: %w", at, err)
	}
	defer file.Close()
	return net.FilePacketConn(file)
}

func (n *Namespace) open(at netip.AddrPort, kind int, prepare func(fd int) error) (*os.File, error) {
	domain := unix.AF_INET6
	if at.Addr().Is4() {
		domain = unix.AF_INET
	}
	fd, err := n.socket(domain, kind)
	if err != nil {
		return nil, err
	}
	if err := prepare(fd); err != nil {
		unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), "socket"), nil
}

func bind(fd int, at netip.AddrPort) error {
	if at.Addr().Is6() {
		if err := unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 1); err != nil {
			return err
		}
		// IPv6 binds only assigned addresses, where IPv4 takes any that is routed locally.
		if !at.Addr().IsLoopback() {
			if err := unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_FREEBIND, 1); err != nil {
				return err
			}
		}
	}
	return unix.Bind(fd, sockaddr(at))
}

func sockaddr(at netip.AddrPort) unix.Sockaddr {
	if at.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}
	}
	return &unix.SockaddrInet6{Addr: at.Addr().As16(), Port: int(at.Port())}
}
