package broker

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/notify"
)

var localhost = [4]byte{127, 0, 0, 1}

// ownPorts gives the sandbox a loopback of its own, within the shared one.
type ownPorts struct {
	// private is where named ports are bound, so that every agent can have its
	// port 3000, and none can pose as a service of the host's on 127.0.0.1.
	private [4]byte
	// inodes are those of the sockets that the sandbox has bound.
	inodes recent[uint64, struct{}]
}

func newOwnPorts() *ownPorts {
	return &ownPorts{private: [4]byte{127, byte(1 + rand.N(254)), byte(rand.N(256)), byte(1 + rand.N(254))}}
}

// maxBound bounds the servers that are remembered as the sandbox's own.
const maxBound = 1 << 14

func (o *ownPorts) bind(s socket, at netip.AddrPort) error {
	if !notify.IsLocal(at) {
		return unix.EADDRNOTAVAIL
	}
	// Tests ask for any port and then expect 127.0.0.1, in certificates for instance.
	to := &unix.SockaddrInet4{Addr: localhost}
	if at.Port() != 0 {
		to = &unix.SockaddrInet4{Addr: o.private, Port: int(at.Port())}
	}
	o.inodes.put(s.inode, struct{}{}, maxBound)
	return unix.Bind(s.fd, to)
}

// find returns where the sandbox's own server on a port is. The kernel's table
// says who listens now. A port that anyone else could answer on does not count.
func (o *ownPorts) find(port uint16) (*unix.SockaddrInet4, error) {
	listeners, err := notify.TCPListeners("self", port)
	if err != nil {
		return nil, unix.ECONNREFUSED
	}
	var own *unix.SockaddrInet4
	foreign := map[[4]byte]bool{}
	for _, listener := range listeners {
		if o.inodes.has(listener.Inode) {
			own = &unix.SockaddrInet4{Addr: listener.Addr, Port: int(port)}
		} else {
			foreign[listener.Addr] = true
		}
	}
	var anyAddress [4]byte
	if own == nil || foreign[own.Addr] || foreign[anyAddress] {
		return nil, unix.ECONNREFUSED
	}
	return own, nil
}

// DialInside connects to a server of the sandbox's own.
func (b *Broker) DialInside(ctx context.Context, to netip.AddrPort) (*net.TCPConn, error) {
	own, err := b.ports.find(to.Port())
	if err != nil {
		return nil, err
	}
	server := netip.AddrPortFrom(netip.AddrFrom4(own.Addr), to.Port())
	return new(net.Dialer).DialTCP(ctx, "tcp", netip.AddrPort{}, server)
}

func (b *Broker) connectTCP(s socket, to netip.AddrPort) error {
	if serve := b.Gateway.Entry(to); serve != nil {
		return b.joinToGateway(s, serve)
	}
	if !notify.IsLocal(to) {
		return unix.ENETUNREACH
	}
	own, err := b.ports.find(to.Port())
	if err != nil {
		return err
	}
	return connect(s.fd, own)
}

// connect waits again after a signal to the supervisor, which is none of the command's business.
func connect(fd int, to unix.Sockaddr) error {
	for {
		err := unix.Connect(fd, to)
		if !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// joinToGateway connects s to a listener that exists for this moment only, so
// the gateway has no port that another agent could use.
func (b *Broker) joinToGateway(s socket, serve func(*net.TCPConn)) error {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: b.ports.private[:]})
	if err != nil {
		return err
	}
	defer listener.Close()
	port := netip.MustParseAddrPort(listener.Addr().String()).Port()
	result := connect(s.fd, &unix.SockaddrInet4{Addr: b.ports.private, Port: int(port)})
	if result != nil && !errors.Is(result, unix.EINPROGRESS) {
		return result
	}
	name, err := unix.Getsockname(s.fd)
	client, isInet := name.(*unix.SockaddrInet4)
	if err != nil || !isInet {
		return unix.ECONNABORTED
	}
	expected := netip.AddrPortFrom(netip.AddrFrom4(client.Addr), uint16(client.Port)).String()
	_ = listener.SetDeadline(time.Now().Add(5 * time.Second))
	for {
		accepted, err := listener.AcceptTCP()
		if err != nil {
			return unix.ETIMEDOUT
		}
		if accepted.RemoteAddr().String() == expected {
			serve(accepted)
			return result
		}
		accepted.Close()
	}
}
