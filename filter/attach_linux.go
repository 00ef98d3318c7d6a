package filter

import (
	"errors"
	"io"
	"math"
	"net"
	"net/netip"
	"syscall"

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
	a.routed = map[netip.Prefix]bool{}
	a.forNames = budget{pool: &listenerPool, maximum: math.MaxInt}
	g.names.Listen = a.interceptName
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
	// routed has their ranges.
	routed map[netip.Prefix]bool
	// forNames counts the listeners for names that have been looked up.
	forNames budget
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

func (a *attachment) interceptName(at netip.AddrPort) (io.Closer, error) {
	if _, ok := a.forNames.take(); !ok {
		return nil, addressbook.ErrNoRoom
	}
	listener, err := a.intercept(at)
	if err != nil {
		a.forNames.add(-1)
		return nil, err
	}
	return countedListener{listener, &a.forNames}, nil
}

// maxExactAddresses is how many rules for single addresses get listeners of their own, which leave
// the ports free for servers inside. Any more share one listener for each port, as ranges do.
const maxExactAddresses = 256

// openListeners catches connections to the allowed addresses and ranges, which brings
// in the host's ports that are allowed as localhost:PORT. It keeps earlier listeners.
func (a *attachment) openListeners(rules *Rules) error {
	router := a.inside.NewRouter()
	defer router.Close()
	exact := 0
	for _, allowed := range rules.reachable() {
		for _, prefix := range allowed.directRanges() {
			addr := prefix.Addr()
			if prefix.IsSingleIP() && !addr.IsLoopback() {
				exact++
			}
			if !prefix.IsSingleIP() || !addr.IsLoopback() && exact > maxExactAddresses {
				addr = wildcardFor(addr)
			}
			err := a.route(router, prefix)
			if err == nil {
				err = a.interceptPorts(addr, allowed.directPorts())
			}
			if err != nil && !lacksIPv6(addr, err) {
				return allowed.source.Origin.Errorf("%w", err)
			}
		}
	}
	return a.gateway.names.ListenOnMore(rules.directPortsOf)
}

func (a *attachment) route(router *netns.Router, prefix netip.Prefix) error {
	if prefix.Addr().IsLoopback() || a.routed[prefix] {
		return nil
	}
	err := router.Route(prefix)
	a.routed[prefix] = err == nil
	return err
}

func (a *attachment) interceptPorts(addr netip.Addr, ports []uint16) error {
	for _, port := range ports {
		at := netip.AddrPortFrom(addr, port)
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

// wildcardFor is needed because a socket can bind only one address or all.
func wildcardFor(addr netip.Addr) netip.Addr {
	if addr.Is4() {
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
		packet := make([]byte, maxDNSPacket)
		for {
			n, from, err := socket.ReadFrom(packet)
			if errors.Is(err, net.ErrClosed) {
				return
			}
			reply := g.AnswerDNS(packet[:n])
			if reply != nil {
				_, _ = socket.WriteTo(reply, from) // if it is lost, the client asks again
			}
		}
	})
}
