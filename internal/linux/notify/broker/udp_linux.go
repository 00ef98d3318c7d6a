package broker

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/linux/notify"
)

// dnsPort is the gateway's, on every address.
const dnsPort = 53

type ipv6Support struct{ sockets, loopback bool }

// hostIPv6 says what TCP can have of IPv6. UDP gets no more, since getaddrinfo ranks addresses by it.
var hostIPv6 = sync.OnceValue(func() ipv6Support {
	fd, err := unix.Socket(unix.AF_INET6, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return ipv6Support{}
	}
	defer unix.Close(fd)
	err = unix.Bind(fd, &unix.SockaddrInet6{Addr: netip.IPv6Loopback().As16()})
	return ipv6Support{sockets: true, loopback: err == nil}
})

func isMissingLoopback(addr netip.Addr) bool {
	return addr == netip.IPv6Loopback() && !hostIPv6().loopback
}

func (s *datagramSocket) isOnlyIPv6() bool { return s.has(unix.IPPROTO_IPV6, unix.IPV6_V6ONLY) }

// covers reports whether the socket, if bound to one address, would get what is sent to another.
func (s *datagramSocket) covers(bound, to netip.AddrPort) bool {
	switch {
	case !bound.IsValid() || bound.Port() != to.Port():
		return false
	case !bound.Addr().IsUnspecified():
		return bound.Addr() == to.Addr()
	case to.Addr().Is4():
		return !s.isOnlyIPv6()
	}
	return bound.Addr().Is6()
}

func (s *datagramSocket) reusesAddress() bool {
	var reuses int
	_ = fsutil.WithFD(s.inner, func(fd int) (err error) {
		reuses, err = unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR)
		return err
	})
	return reuses > 0
}

func (s *datagramSocket) mayShareWith(other *datagramSocket) bool {
	return s.reusesAddress() && other.reusesAddress() ||
		s.has(unix.SOL_SOCKET, unix.SO_REUSEPORT) && other.has(unix.SOL_SOCKET, unix.SO_REUSEPORT)
}

func (n *datagramNetwork) bindUDP(s *datagramSocket, at netip.AddrPort) error {
	switch {
	case s.local.ip.IsValid(), at.Addr().Is4() && s.isOnlyIPv6():
		return unix.EINVAL
	case !notify.IsLocal(at), isMissingLoopback(at.Addr()):
		return unix.EADDRNOTAVAIL
	case at.Port() == dnsPort:
		return unix.EADDRINUSE
	case at.Port() == 0:
		at = netip.AddrPortFrom(at.Addr(), n.freePort())
	}
	rivals := slices.DeleteFunc(slices.Clone(n.all), func(other *datagramSocket) bool {
		theirs := other.local.ip
		return !theirs.IsValid() || !other.covers(theirs, at) && !s.covers(at, theirs)
	})
	n.sweep(rivals)
	if slices.ContainsFunc(rivals, func(other *datagramSocket) bool { return !other.closed && !s.mayShareWith(other) }) {
		return unix.EADDRINUSE
	}
	s.local.ip = at
	return nil
}

// freePort picks from the kernel's usual range, which has far more ports than there can be sockets.
func (n *datagramNetwork) freePort() uint16 {
	const first, last = 32768, 60999
	for {
		port := uint16(first + rand.N(last-first+1))
		if !slices.ContainsFunc(n.all, func(s *datagramSocket) bool { return s.local.ip.Port() == port }) {
			return port
		}
	}
}

// resolveUDP also gives the socket a port, if it has none.
func (n *datagramNetwork) resolveUDP(s *datagramSocket, name notify.Sockaddr) (*destination, error) {
	to, err := name.IP()
	if err != nil {
		return nil, err
	}
	to = destinationOf(to)
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if !s.local.ip.IsValid() {
		s.local.ip = netip.AddrPortFrom(anyAddress(s.family).Addr(), n.freePort())
	}
	switch {
	case s.family == unix.AF_INET && name.Family() != unix.AF_INET:
		return nil, unix.EAFNOSUPPORT
	case isMissingLoopback(to.Addr()):
		return nil, unix.EADDRNOTAVAIL
	case !notify.IsLocal(to) && to.Port() != dnsPort, !s.covers(s.local.ip, s.sourceFor(to)),
		s.sourceFor(to).Addr().Is4() != to.Addr().Is4():
		return nil, unix.ENETUNREACH
	}
	return &destination{address: address{ip: to}}, nil
}

// sourceFor returns the address that the socket's datagrams to a destination come from.
func (s *datagramSocket) sourceFor(to netip.AddrPort) netip.AddrPort {
	if s.local.ip.Addr().IsUnspecified() {
		return netip.AddrPortFrom(loopbackLike(to.Addr()), s.local.ip.Port())
	}
	return s.local.ip
}

// routeUDP drops a datagram that no one is there for, or has room for, as the kernel does.
func (n *datagramNetwork) routeUDP(s *datagramSocket, to netip.AddrPort, p packet) error {
	const maxOverIPv4, maxOverIPv6 = 65507, 65527
	from, data := s.sourceFor(to), p.data
	switch {
	case to.Port() == 0:
		return unix.EINVAL
	case len(data) > maxOverIPv6, len(data) > maxOverIPv4 && to.Addr().Is4():
		return unix.EMSGSIZE
	case to.Port() == dnsPort:
		if reply := n.answerDNS(data); reply != nil {
			_ = s.deliver(reply, address{ip: to}, ipHeader{to: from.Addr(), hops: hopLimit})
		}
	default:
		if receiver := n.receiverOf(from, to); receiver != nil {
			_ = receiver.deliver(data, address{ip: from}, s.headerFor(p, to.Addr()))
		}
	}
	return nil
}

// receiverOf prefers a socket that is connected to the sender, and then the newest.
func (n *datagramNetwork) receiverOf(from, to netip.AddrPort) (receiver *datagramSocket) {
	for _, s := range n.all {
		switch {
		case !s.covers(s.local.ip, to):
		case s.peer == nil:
			receiver = s
		case s.peer.ip == from:
			return s
		}
	}
	return receiver
}
