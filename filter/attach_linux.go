package filter

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"syscall"

	"github.com/miekg/dns"

	"github.com/carrel-sandbox/carrel/filter/internal/addressbook"
	"github.com/carrel-sandbox/carrel/filter/internal/stream"
	"github.com/carrel-sandbox/carrel/netns"
)

// Attach makes the gateway the only way out of a new network namespace. Every
// listener is open when it returns, so the command's first act may be a request.
func (g *Gateway) Attach(inside *netns.Namespace) error {
	// An address besides 127.0.0.1 also keeps AI_ADDRCONFIG from deciding that there is no IPv4.
	if err := inside.Up(addressbook.Range); err != nil {
		return err
	}
	a := &attachment{gateway: g, inside: inside, listening: map[netip.AddrPort]bool{}}
	g.names.Listen = a.intercept
	g.openListeners = a.openListeners
	if err := a.listenOnLoopback(HTTPPort, g.serveProxy); err != nil {
		return err
	}
	if err := a.listenOnLoopback(SOCKSPort, g.serveSOCKS); err != nil {
		return err
	}
	if err := a.listenForDNS(); err != nil {
		return err
	}
	if err := a.openListeners(g.rules()); err != nil {
		return err
	}
	return g.Publish(inside.Dial)
}

// attachment is a gateway's listeners in a network namespace.
type attachment struct {
	gateway *Gateway
	inside  *netns.Namespace
	// listening has the listeners that were opened for address rules.
	listening map[netip.AddrPort]bool
}

func (a *attachment) listenOnLoopback(port uint16, handle handler) error {
	for _, addr := range loopbackAddresses() {
		listener, err := a.inside.Listen(netip.AddrPortFrom(addr, port))
		if err == nil {
			a.gateway.serve(listener, handle)
		} else if !lacksIPv6(addr, err) {
			return err
		}
	}
	return nil
}

// lacksIPv6 is true on a host where IPv6 is off, so that no client can use it either.
func lacksIPv6(addr netip.Addr, err error) bool {
	return addr.Is6() && (errors.Is(err, syscall.EAFNOSUPPORT) || errors.Is(err, syscall.EADDRNOTAVAIL) ||
		errors.Is(err, syscall.EOPNOTSUPP) || errors.Is(err, syscall.EACCES))
}

func (a *attachment) listenForDNS() error {
	server := netip.AddrPortFrom(netip.MustParseAddr(NameServer), dnsPort)
	packets, err := a.inside.ListenPacket(server)
	if err != nil {
		return err
	}
	a.gateway.serveDNSPackets(packets)
	listener, err := a.inside.Listen(server)
	if err != nil {
		return err
	}
	a.gateway.serve(listener, a.gateway.serveDNSStream)
	return nil
}

// intercept catches the connections that clients make straight to one address and port.
func (a *attachment) intercept(at netip.AddrPort) (io.Closer, error) {
	listener, err := a.inside.Intercept(at)
	if err != nil {
		return nil, err
	}
	a.gateway.serve(listener, a.gateway.serveDirect)
	return listener, nil
}

// openListeners catches connections to the allowed addresses and ranges, which brings
// in the host's ports that are allowed as localhost:PORT. It keeps earlier listeners.
func (a *attachment) openListeners(rules *Rules) error {
	for _, allowed := range rules.reachable() {
		for _, prefix := range allowed.directRanges() {
			err := a.interceptRange(prefix, allowed.directPorts())
			if err != nil && !lacksIPv6(prefix.Addr(), err) {
				return allowed.source.Origin.Errorf("%w", err)
			}
		}
	}
	return a.gateway.names.ListenOnMore(rules.directPortsOf)
}

func (a *attachment) interceptRange(prefix netip.Prefix, ports []uint16) error {
	if !prefix.Addr().IsLoopback() {
		if err := a.inside.Route(prefix); err != nil {
			return err
		}
	}
	for _, port := range ports {
		at := netip.AddrPortFrom(listenAddress(prefix), port)
		if a.listening[at] {
			continue
		}
		if _, err := a.intercept(at); err != nil {
			return err
		}
		a.listening[at] = true
	}
	return nil
}

func (r *rule) directRanges() []netip.Prefix {
	if r.isStar() {
		return []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")}
	}
	return r.addresses
}

// listenAddress is the wildcard for a range, as a socket can bind only one address or all.
func listenAddress(prefix netip.Prefix) netip.Addr {
	switch {
	case prefix.IsSingleIP():
		return prefix.Addr()
	case prefix.Addr().Is4():
		return netip.IPv4Unspecified()
	}
	return netip.IPv6Unspecified()
}

// serveDirect serves a client that ignores the proxy. The address that it dialled is the accepted socket's own.
func (g *Gateway) serveDirect(client *stream.Stream) {
	dialled, err := netip.ParseAddrPort(client.Conn.LocalAddr().String())
	if err != nil {
		return
	}
	g.connectDirect(client, g.dialledTarget(dialled))
}

// serveDNSPackets answers one query at a time, so a flood costs one goroutine.
func (g *Gateway) serveDNSPackets(socket net.PacketConn) {
	g.closeAtEnd(socket)
	g.workers.Go(func() {
		packet := make([]byte, dns.DefaultMsgSize)
		for {
			n, from, err := socket.ReadFrom(packet)
			if errors.Is(err, net.ErrClosed) {
				return
			}
			reply := g.answerDNS(packet[:n])
			if reply != nil {
				_, _ = socket.WriteTo(reply, from) // if it is lost, the client asks again
			}
		}
	})
}
