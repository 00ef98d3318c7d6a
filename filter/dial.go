package filter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/carrel-sandbox/carrel/filter/internal/endpoint"
	"github.com/carrel-sandbox/carrel/filter/internal/stream"
)

// open decides on a target, records the decision, and connects. Every connection to the outside is made here.
func (g *Gateway) open(t endpoint.Target, purpose purpose) (*stream.Stream, route, error) {
	t = g.restoreName(t)
	var way route
	var lookUpErr error
	var deadline time.Time
	decision, rules := g.awaitAnswer(t, func(rules *Rules) Decision {
		deadline = time.Now().Add(dialTimeout) // the wait for an answer does not count
		way, lookUpErr = g.findRoute(rules, t, purpose, deadline)
		return way.decision
	})
	if !decision.Allowed {
		return nil, way, g.refuse(decision)
	}
	g.record(decision)
	if lookUpErr != nil {
		return nil, way, lookUpErr
	}
	ctx, cancel := context.WithDeadline(g.ctx, deadline)
	defer cancel()
	connected, err := g.dialRoute(ctx, way)
	if err != nil {
		return nil, way, err
	}
	server := stream.New(connected)
	if d := g.register(server, way, rules); !d.Allowed {
		server.Close()
		return nil, way, g.refuse(d)
	}
	if way.isTunnelled(purpose) {
		if err := requestTunnel(server, way); err != nil {
			server.Close()
			return nil, way, err
		}
	}
	return server, way, nil
}

// findRoute is Rules.findRoute, and also refuses a way round an inspected host's rules.
func (g *Gateway) findRoute(rules *Rules, t endpoint.Target, purpose purpose, deadline time.Time) (route, error) {
	ctx, cancel := context.WithDeadline(g.ctx, deadline)
	defer cancel()
	way, err := rules.findRoute(ctx, t, purpose, g.outside)
	if way.decision.Allowed && err == nil {
		way.decision = g.Inspection.decideRoute(ctx, way, rules, g.outside)
	}
	return way, err
}

// restoreName turns an address that DNS inside gave out back into its name.
func (g *Gateway) restoreName(t endpoint.Target) endpoint.Target {
	if name, ok := g.names.NameOf(t.Addr); ok {
		t.Host = endpoint.Named(name)
	}
	return t
}

func (g *Gateway) dialRoute(ctx context.Context, way route) (stream.Conn, error) {
	switch {
	case way.proxy != nil:
		return g.dialProxy(ctx, way.proxy)
	case way.target.IsAgent():
		return g.dialAgent(ctx, way.target)
	}
	return g.dialFirst(ctx, way.addresses, way.target.Port)
}

// dialFirst gives each address a head start before it also tries the next, so
// that a network with broken IPv6 costs a moment and not a time-out (RFC 8305).
func (g *Gateway) dialFirst(ctx context.Context, addresses []netip.Addr, port uint16) (stream.Conn, error) {
	const headStart = 250 * time.Millisecond
	if len(addresses) == 1 {
		return g.dial(ctx, netip.AddrPortFrom(addresses[0], port).String())
	}
	type result struct {
		server stream.Conn
		err    error
	}
	results := make(chan result)
	returned := make(chan struct{})
	defer close(returned)
	try := func(addr netip.Addr) {
		server, err := g.dial(ctx, netip.AddrPortFrom(addr, port).String())
		select {
		case results <- result{server, err}:
		case <-returned:
			if err == nil {
				server.Close()
			}
		}
	}
	var firstErr error
	for started, failed := 0, 0; failed < len(addresses); {
		var startNext <-chan time.Time
		if started < len(addresses) {
			go try(addresses[started])
			started++
			startNext = time.After(headStart)
		}
		select {
		case <-startNext:
		case r := <-results:
			if r.err == nil {
				return r.server, nil
			}
			failed++
			firstErr = cmp.Or(firstErr, r.err)
		}
	}
	return nil, cmp.Or(firstErr, errors.New("the name has no address"))
}

// useHostNetwork connects the gateway to the real world outside the sandbox.
func (g *Gateway) useHostNetwork() {
	g.outside.isOwn = new(endpoint.OwnAddresses).Contains
	g.outside.lookUp = func(ctx context.Context, name string) ([]netip.Addr, error) {
		return lookUp(ctx, g.resolver(), name)
	}
	g.dial = func(ctx context.Context, address string) (stream.Conn, error) {
		dialer := net.Dialer{Resolver: g.resolver()}
		dialled, err := dialer.DialContext(ctx, "tcp", address)
		server, _ := dialled.(stream.Conn)
		return server, err
	}
}

func (g *Gateway) resolver() *net.Resolver {
	server := g.rules().resolver
	if !server.IsValid() {
		return net.DefaultResolver
	}
	return &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, server.String())
	}}
}

func lookUp(ctx context.Context, resolver *net.Resolver, name string) ([]netip.Addr, error) {
	// The final dot keeps the host's search domains from making another name of it.
	query := name
	if strings.Contains(name, ".") {
		query += "."
	}
	addresses, err := resolver.LookupNetIP(ctx, "ip", query)
	if failure, ok := errors.AsType[*net.DNSError](err); ok {
		return nil, fmt.Errorf("cannot resolve %s: %s", name, failure.Err)
	}
	for i, addr := range addresses {
		addresses[i] = endpoint.At(addr).Addr
	}
	return addresses, err
}
