package filter

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/filter/internal/endpoint"
)

// A restricted host is one where some requests are refused. This file closes the
// other ways to its server, on which those requests would pass unseen.

func denyBypass(t endpoint.Target, restricted *rule) Decision {
	source := restricted.source
	return connectionTo(t).deny(source.Origin.String()+": this way leads to "+source.Value+", past its rules",
		"connect to it as "+source.Value)
}

// restriction returns the rule that makes a target restricted, or nil.
func (in *Inspection) restriction(t endpoint.Target) *rule {
	if in == nil {
		return nil
	}
	return firstMatch(in.restricted, t)
}

// decideRoute returns an allowed route's decision, or a denial if the route is to a restricted name's
// address or is a name for a restricted address. Two names may share an address: a server tells those apart by SNI.
func (in *Inspection) decideRoute(ctx context.Context, way route, rules *Rules, outside network) Decision {
	if in == nil {
		if firstMatch(rules.hostsWithRules(), way.target) != nil {
			return way.decision.deny("it has request rules, and this gateway has no Inspection", "")
		}
		return way.decision
	}
	// A host with rules of its own is judged by those. The rules for "*" apply to every host anyway.
	if find(in.restricted, func(h *rule) bool { return !h.isStar() && h.matches(way.target) }) != nil {
		return way.decision
	}
	bypassed := find(in.restricted, func(h *rule) bool {
		return !h.isStar() && h.matchesPort(way.target.Port) && rules.leadsTo(ctx, way, h, outside)
	})
	if bypassed != nil {
		return denyBypass(way.target, bypassed)
	}
	return way.decision
}

// leadsTo reports whether one of a route's addresses is a restricted host's.
func (r *Rules) leadsTo(ctx context.Context, way route, restricted *rule, outside network) bool {
	if way.target.IsRemoteName() || !endpoint.Named(restricted.name).IsRemoteName() {
		return slices.ContainsFunc(way.addresses, restricted.containsAddressOrEmbedded)
	}
	var known []netip.Addr
	for _, name := range r.knownNames(restricted) {
		known = append(known, r.knownAddresses(ctx, endpoint.Named(name).WithPort(way.target.Port), outside)...)
	}
	return slices.ContainsFunc(way.addresses, func(addr netip.Addr) bool {
		return slices.Contains(known, addr) || slices.Contains(known, endpoint.Embedded(addr))
	})
}

// knownNames returns a rule's one name, or for a wildcard the pinned names that it matches.
func (r *Rules) knownNames(of *rule) (names []string) {
	if !strings.Contains(of.name, "*") {
		return []string{of.name}
	}
	for name := range r.pins {
		if of.matchesName(name) {
			names = append(names, name)
		}
	}
	return names
}

// knownAddresses does not ask whether the name is allowed. If it did, revoking the name would open its address.
func (r *Rules) knownAddresses(ctx context.Context, named endpoint.Target, outside network) []netip.Addr {
	if pin, pinned := r.pins[named.Name]; pinned {
		return []netip.Addr{pin}
	}
	if named.IsAgent() || r.upstream.choose(named, nil, forTunnel) != nil {
		return nil
	}
	known, _ := outside.lookUp(ctx, named.Name) // a name that does not resolve has none
	return known
}
