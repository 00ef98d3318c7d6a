package filter

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/filter/internal/endpoint"
	"github.com/carrel-sandbox/carrel/profiles"
)

// This file has the rules for ports that lead into the sandbox, and what `carrel check` needs to know of ports.

// Published is a port of the host's loopback that leads into the sandbox.
type Published struct {
	Host, Inside uint16
	Source       profiles.Publication
}

// Accepted is a port inside, and an agent that may reach it, or "*".
type Accepted struct {
	Port   uint16
	Caller profiles.Text
}

const (
	anyAgent       = "*"
	takenByGateway = "port %d inside is the gateway's own; serve on another"
)

// Published returns the entries of network.publish.
func (r *Rules) Published() []Published { return append([]Published(nil), r.published...) }

// Accepted returns the entries of network.accept.
func (r *Rules) Accepted() []Accepted { return slices.Clone(r.accepted) }

func (r *Rules) addPorts(network profiles.Network) (err error) {
	r.published, err = parseAll(network.Publish, parsePublication)
	if err != nil {
		return err
	}
	for _, listing := range network.Accept {
		if err := r.addAccepted(listing); err != nil {
			return err
		}
	}
	return nil
}

func parsePublication(source profiles.Publication) (Published, error) {
	outer, inner, differ := strings.Cut(source.Value, ":")
	if !differ {
		inner = outer
	}
	p := Published{Source: source}
	var err error
	p.Host, err = endpoint.ParsePort(outer)
	if err == nil {
		p.Inside, err = endpoint.ParsePort(inner)
	}
	switch {
	case err != nil:
		return p, source.Origin.Errorf(`%w; write "HOST_PORT:PORT_INSIDE"`, err)
	case isGatewayPort(p.Inside):
		return p, source.Origin.Errorf(takenByGateway, p.Inside)
	}
	return p, nil
}

// addAccepted keeps callers away from the gateway's own listeners, where they would act with this agent's rights.
func (r *Rules) addAccepted(listing profiles.Listing) error {
	port, err := endpoint.ParsePort(listing.Name)
	if err != nil {
		return listing.Origin.Errorf("%w; write {PORT: [AGENT]}", err)
	}
	if isGatewayPort(port) {
		return listing.Origin.Errorf(takenByGateway, port)
	}
	local := attempt{kind: Connect, target: endpoint.Named(endpoint.Localhost).WithPort(port)}
	toHost := bestMatch(r.reachable(), local)
	for _, caller := range listing.Values {
		isName := profiles.PlainWord(caller.Value) == caller.Value && !endpoint.Named(caller.Value).IsAgent()
		if !isName && caller.Value != anyAgent {
			return caller.Origin.Errorf(`%q is not an agent's name; write the name alone, or "*" for every agent`,
				caller.Value)
		}
		if toHost != nil {
			return caller.Origin.Errorf("port %d inside leads to the host's, by %s; serve on another", port, toHost)
		}
		r.accepted = append(r.accepted, Accepted{port, caller})
	}
	return nil
}

// AgentRules returns the part of the rules that decides on NAME.carrel.
func (r *Rules) AgentRules() (allow, deny []profiles.Text) {
	for _, allowed := range r.allow {
		if endpoint.Named(allowed.name).IsAgent() {
			allow = append(allow, allowed.source)
		}
	}
	if allow == nil {
		return nil, nil
	}
	for _, denial := range r.deny {
		deny = append(deny, denial.source)
	}
	return allow, deny
}

// HostPorts returns the rule that lets the command reach each port of the host's
// loopback, or "" if none does. Port 0 stands for all that are not in the map.
func (r *Rules) HostPorts() map[uint16]string {
	// Any other name needs an address rule to lead there, and that rule opens the address itself.
	spellings := []endpoint.Host{endpoint.Named(endpoint.Localhost), endpoint.At(endpoint.Loopback4)}
	for _, name := range slices.Sorted(maps.Keys(r.pins)) {
		if r.pins[name] == endpoint.Loopback4 {
			spellings = append(spellings, endpoint.Named(name))
		}
	}
	ports := map[uint16]string{0: ""}
	for _, each := range slices.Concat(r.allow, r.deny) {
		ports[each.port] = ""
	}
	outside := network{isOwn: func(netip.Addr) bool { return false }}
	for port := range ports {
		for _, h := range spellings {
			way, _ := r.findRoute(context.Background(), h.WithPort(port), forTunnel, outside) // none needs a look-up
			if slices.Contains(way.addresses, endpoint.Loopback4) {
				ports[port] = way.decision.Rule
				break
			}
		}
	}
	return ports
}
