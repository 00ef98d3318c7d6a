package filter

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"github.com/carrel-sandbox/carrel/filter/internal/endpoint"
	"github.com/carrel-sandbox/carrel/filter/internal/stream"
)

// This file joins one agent to a port inside another. Both must agree: the
// caller in its allow, and the other in its accept.

// ErrNotAccepted is the refusal of an agent whose accept does not list the caller.
var ErrNotAccepted = errors.New("not in network.accept")

func (r *Rules) decideCaller(caller string, port uint16) Decision {
	d := Decision{Kind: Connect, Target: fmt.Sprintf("port %d, from %s", port, caller)}
	for _, a := range r.accepted {
		if a.Port == port && (a.Caller.Value == anyAgent || strings.EqualFold(a.Caller.Value, caller)) {
			return d.allow(cite(a.Caller))
		}
	}
	return d.deny(ErrNotAccepted.Error(), "")
}

// Admit connects to a port inside on behalf of another agent's gateway.
func (g *Gateway) Admit(caller string, port uint16) (*net.TCPConn, error) {
	d := g.rules().decideCaller(caller, port)
	g.record(d)
	if !d.Allowed {
		return nil, ErrNotAccepted
	}
	return g.reachInside(port)
}

// reachInside tries both loopback addresses, as a server may listen on either.
func (g *Gateway) reachInside(port uint16) (*net.TCPConn, error) {
	ctx, cancel := context.WithTimeout(g.ctx, dialTimeout)
	defer cancel()
	for _, addr := range loopbackAddresses() {
		server, err := g.dialInside(ctx, netip.AddrPortFrom(addr, port))
		if err == nil {
			return server, nil
		}
	}
	return nil, fmt.Errorf("nothing listens on port %d inside", port)
}

func (g *Gateway) dialAgent(ctx context.Context, t endpoint.Target) (stream.Conn, error) {
	if g.DialAgent == nil {
		return nil, errors.New("this gateway knows of no other agents")
	}
	name := strings.TrimSuffix(t.Name, endpoint.AgentDomain)
	server, err := g.DialAgent(ctx, name, t.Port)
	if errors.Is(err, ErrNotAccepted) {
		remedy := fmt.Sprintf("list this agent for port %d in the network.accept of %s", t.Port, name)
		return nil, g.refuse(connectionTo(t).deny(fmt.Sprintf("%v of %s", ErrNotAccepted, name), remedy))
	}
	return server, err
}
