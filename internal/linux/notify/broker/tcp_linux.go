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

// ownPorts gives the sandbox a loopback of its own, within the shared one.
type ownPorts struct {
	// private is where named ports are bound, so that every agent can have its
	// port 3000, and none can pose as a service of the host's on 127.0.0.1.
	private netip.Addr
	// moved has the free port that stands for each named one on ::1, since IPv6 has no other loopback address.
	moved recent[uint16, uint16]
	// asked has, by inode, the address that the sandbox gave for each socket that it bound.
	asked recent[uint64, netip.Addr]
}

func newOwnPorts() *ownPorts {
	private := [4]byte{127, byte(1 + rand.N(254)), byte(rand.N(256)), byte(1 + rand.N(254))}
	return &ownPorts{private: netip.AddrFrom4(private)}
}

// maxBound bounds the servers that are remembered as the sandbox's own.
const maxBound = 1 << 14

func (b *Broker) bindTCP(s *socket, at netip.AddrPort) error {
	if !notify.IsLocal(at) {
		return unix.EADDRNOTAVAIL
	}
	onlyIPv6 := at.Addr().Is6() && (at.Addr().IsLoopback() || isOnlyIPv6(s))
	if err := unix.Bind(s.fd, sockaddrOf(s.family, b.ports.placeFor(at.Port(), onlyIPv6))); err != nil {
		return err
	}
	b.ports.asked.put(s.inode, at.Addr(), maxBound)
	actual := localAddress(s.fd)
	s.hasName = at.Port() != 0
	if !s.hasName {
		at = netip.AddrPortFrom(at.Addr(), actual.Port())
	} else if onlyIPv6 {
		b.ports.moved.put(at.Port(), actual.Port(), maxBound)
	}
	if at != actual {
		b.shown.local.put(s.inode, encodeIP(s.family, at), maxBound)
	}
	return nil
}

func isOnlyIPv6(s *socket) bool {
	only, _ := unix.GetsockoptInt(s.fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY) // an IPv4 socket has no such option
	return only > 0
}

// placeFor returns where to bind a port. If a server of the sandbox's has it already, that is
// the server's own place, so that the kernel refuses the port or shares it as it would outside.
func (o *ownPorts) placeFor(port uint16, onlyIPv6 bool) netip.AddrPort {
	find, addr := o.findIPv4, localhost()
	if onlyIPv6 {
		find, addr = o.findOnlyIPv6, netip.IPv6Loopback()
	}
	// Tests ask for any port and then expect 127.0.0.1, in certificates for instance.
	if port == 0 {
		return netip.AddrPortFrom(addr, 0)
	}
	if server, found := find(port); found {
		return server.at
	}
	if onlyIPv6 {
		return netip.AddrPortFrom(addr, 0)
	}
	return netip.AddrPortFrom(o.private, port)
}

// server is a listening socket of the sandbox's.
type server struct {
	at    netip.AddrPort
	asked netip.Addr
}

// find returns where the sandbox's own server for a loopback address is.
func (o *ownPorts) find(to netip.AddrPort) (netip.AddrPort, error) {
	if to.Addr().Is6() {
		if server, found := o.findOnlyIPv6(to.Port()); found {
			return server.at, nil
		}
	}
	// A server for both families listens on an IPv4 address.
	if server, found := o.findIPv4(to.Port()); found && (to.Addr().Is4() || server.asked.Is6()) {
		return server.at, nil
	}
	return netip.AddrPort{}, unix.ECONNREFUSED
}

func (o *ownPorts) findIPv4(port uint16) (server, bool) { return o.listenerOn(port, false) }

func (o *ownPorts) findOnlyIPv6(port uint16) (server, bool) {
	if actual, isMoved := o.moved.get(port); isMoved {
		if own, found := o.listenerOn(actual, true); found {
			return own, true
		}
	}
	return o.listenerOn(port, true)
}

// listenerOn asks the kernel's table who listens now. A port that anyone else could answer on does not count.
func (o *ownPorts) listenerOn(port uint16, onlyIPv6 bool) (own server, found bool) {
	// A listener's Addr is the last four bytes of its address.
	wildcard, endOfLoopback6 := [4]byte{}, [4]byte{3: 1}
	listeners, _ := notify.TCPListeners("self", port) // without the table, no server is found
	var ownAddr [4]byte
	foreign := map[[4]byte]bool{}
	for _, listener := range listeners {
		asked, isOwn := o.asked.get(listener.Inode)
		if !isOwn {
			foreign[listener.Addr] = true
		} else if onlyIPv6 == (listener.Addr == endOfLoopback6) {
			own.asked = asked
			ownAddr = listener.Addr
		}
	}
	own.at = netip.AddrPortFrom(netip.AddrFrom4(ownAddr), port)
	if onlyIPv6 {
		own.at = netip.AddrPortFrom(netip.IPv6Loopback(), port)
	}
	return own, ownAddr != wildcard && !foreign[ownAddr] && !foreign[wildcard]
}

// DialInside connects to a server of the sandbox's own.
func (b *Broker) DialInside(ctx context.Context, to netip.AddrPort) (*net.TCPConn, error) {
	server, err := b.ports.find(to)
	if err != nil {
		return nil, err
	}
	return new(net.Dialer).DialTCP(ctx, "tcp", netip.AddrPort{}, server)
}

func (b *Broker) connectTCP(s *socket, to netip.AddrPort) error {
	if to.Addr().Is4() && isOnlyIPv6(s) {
		return unix.ENETUNREACH
	}
	actual, err := b.reach(s, to)
	if !isUnderWay(err) {
		return err
	}
	if actual != to {
		b.shown.peer.put(s.inode, encodeIP(s.family, to), maxBound)
	}
	if asked, _ := b.ports.asked.get(s.inode); asked.IsUnspecified() && !s.hasName {
		b.shown.local.take(s.inode) // it has a real address now
	}
	return err
}

// reach connects s to the gateway or to a server of the sandbox's, and returns the real address.
func (b *Broker) reach(s *socket, to netip.AddrPort) (netip.AddrPort, error) {
	if serve := b.Gateway.Entry(to); serve != nil {
		return b.joinToGateway(s, serve)
	}
	if !notify.IsLocal(to) {
		return to, unix.ENETUNREACH
	}
	server, err := b.ports.find(to)
	if err != nil {
		return to, err
	}
	return server, b.handshakes.connect(s, route{asked: to, actual: server})
}

func connectIP(s *socket, to netip.AddrPort) error {
	if to.Addr().Is4() && isOnlyIPv6(s) {
		// This fails if the socket is bound, and then so does connect.
		_ = unix.SetsockoptInt(s.fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0)
	}
	return connect(s.fd, sockaddrOf(s.family, to))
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
func (b *Broker) joinToGateway(s *socket, serve func(*net.TCPConn)) (netip.AddrPort, error) {
	at := netip.AddrPortFrom(b.ports.private, 0)
	if localAddress(s.fd).Addr() == netip.IPv6Loopback() {
		at = netip.AddrPortFrom(netip.IPv6Loopback(), 0)
	}
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(at))
	if err != nil {
		return at, err
	}
	defer listener.Close()
	at = netip.MustParseAddrPort(listener.Addr().String())
	result := connectIP(s, at)
	if !isUnderWay(result) {
		return at, result
	}
	expected := localAddress(s.fd).String()
	_ = listener.SetDeadline(time.Now().Add(5 * time.Second))
	for {
		accepted, err := listener.AcceptTCP()
		if err != nil {
			abortHandshake(s.fd)
			return at, unix.ETIMEDOUT
		}
		if accepted.RemoteAddr().String() == expected {
			serve(accepted)
			return at, result
		}
		accepted.Close()
	}
}
