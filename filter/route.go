package filter

import (
	"context"
	"net/netip"

	"github.com/carrel-sandbox/carrel/filter/internal/endpoint"
)

// network is what a decision needs to know about the world outside.
type network struct {
	lookUp func(ctx context.Context, name string) ([]netip.Addr, error)
	isOwn  func(netip.Addr) bool
}

// route is the way to a target, and the decision on it.
type route struct {
	decision Decision
	target   endpoint.Target
	// addresses passed every check. They are dialled as they are: a second look-up could give others.
	// There are none for another agent, or for a name that an upstream proxy resolves.
	addresses []netip.Addr
	proxy     *proxyServer
}

// findRoute decides on a connection, and looks its name up only if the name is allowed.
// The error is that of the look-up, and the decision stands even then.
func (r *Rules) findRoute(ctx context.Context, t endpoint.Target, purpose purpose, outside network) (route, error) {
	way := route{decision: r.decideByName(Connect, t), target: t}
	if !way.decision.mayProceed() || t.IsAgent() {
		return way, nil
	}
	addresses := r.fixedAddresses(t.Host)
	way.proxy = r.upstream.choose(t, addresses, purpose)
	if way.decision.Allowed && addresses == nil && way.proxy == nil {
		found, err := outside.lookUp(ctx, t.Name)
		if err != nil {
			return way, err
		}
		addresses = found
	}
	way.decision, way.addresses = r.decide(attempt{Connect, t, addresses, outside.isOwn})
	return way, nil
}

// fixedAddresses returns a host's addresses, or nil if it takes a look-up to know them.
func (r *Rules) fixedAddresses(h endpoint.Host) []netip.Addr {
	pin, pinned := r.pins[h.Name]
	switch {
	case pinned:
		return []netip.Addr{pin}
	case h.Name == endpoint.Localhost:
		return loopbackAddresses()
	case !h.IsName():
		return []netip.Addr{h.Addr}
	}
	return nil
}

func loopbackAddresses() []netip.Addr { return []netip.Addr{endpoint.Loopback4, endpoint.Loopback6} }

// proxyTarget is what an upstream proxy is asked for: the checked address where
// there is one, and otherwise the canonical name.
func (r route) proxyTarget() endpoint.Target {
	if len(r.addresses) > 0 {
		return endpoint.At(r.addresses[0]).WithPort(r.target.Port)
	}
	return r.target
}

// isTunnelled reports whether an upstream proxy is asked for a tunnel. A SOCKS proxy can carry nothing else.
func (r route) isTunnelled(purpose purpose) bool {
	return r.proxy != nil && (purpose != forRequests || r.proxy.socks)
}
