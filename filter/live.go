package filter

import (
	"errors"
	"slices"
	"sync"

	"github.com/carrel-sandbox/carrel/filter/internal/endpoint"
	"github.com/carrel-sandbox/carrel/filter/internal/stream"
)

// This file lets the rules change while a sandbox runs.

// connections are the open connections to servers, which a change of the rules may have to end.
type connections struct {
	mutex sync.Mutex
	open  map[*stream.Stream]*connection
	// sent and received count the bytes of those that are closed.
	sent, received uint64
}

type connection struct {
	way route
	// fronted means that a client named some other host on this connection, or on another to the same target.
	fronted bool
}

// SetRules puts new rules in force. It resets each open connection that they do not allow, and
// ends each question that they answer. Published ports stay as they are.
// It must not be called twice at once.
func (g *Gateway) SetRules(rules *Rules) error {
	if g.password != "" && !slices.Equal(rules.Loopback().Allowed, g.rules().Loopback().Allowed) {
		return errors.New("this backend fixes the ports of localhost at the start; change the profile and start again")
	}
	if err := g.Inspection.checkChange(rules); err != nil {
		return err
	}
	// A listener alone allows nothing, so a failure here leaves the old rules whole.
	if g.openListeners != nil {
		if err := g.openListeners(rules); err != nil {
			return err
		}
	}
	g.connections.mutex.Lock()
	defer g.connections.mutex.Unlock()
	earlier := g.current.Swap(rules)
	g.questions.endWhere(errRulesChanged, func(q *openQuestion) bool {
		return rules.decideByName(Connect, q.target).askedBy == nil
	})
	narrows := !rules.allowAllOf(earlier)
	for server, c := range g.connections.open {
		// The names that were claimed are not kept, since a client can give any number.
		if !rules.decideAgain(c.way, g.outside).Allowed || c.fronted && narrows {
			server.Reset()
		}
	}
	return nil
}

// allowAllOf reports whether r plainly allows all that earlier does.
func (r *Rules) allowAllOf(earlier *Rules) bool {
	isSubset := func(some, all []rule) bool {
		known := make(map[ruleKey]bool, len(all))
		for _, each := range all {
			known[each.key()] = true
		}
		return !slices.ContainsFunc(some, func(one rule) bool { return !known[one.key()] })
	}
	return isSubset(earlier.allow, r.allow) && isSubset(r.deny, earlier.deny)
}

// decideAgain judges an open connection, which may be to any of its route's addresses.
func (r *Rules) decideAgain(way route, outside network) Decision {
	d, usable := r.decide(attempt{Connect, way.target, way.addresses, outside.isOwn})
	if d.Allowed && len(usable) < len(way.addresses) {
		return d.deny("one of its addresses is no longer allowed", "")
	}
	return d
}

// register keeps track of a new connection. The rules that allowed it may have
// been replaced while it was dialled, so it returns the decision as it is now.
func (g *Gateway) register(server *stream.Stream, way route, decidedBy *Rules) Decision {
	all := &g.connections
	all.mutex.Lock()
	defer all.mutex.Unlock()
	if rules := g.rules(); rules != decidedBy {
		if d := rules.decideAgain(way, g.outside); !d.Allowed {
			return d
		}
	}
	if all.open == nil {
		all.open = map[*stream.Stream]*connection{}
	}
	all.open[server] = &connection{way: way}
	release := g.closeAtEnd(server.Conn)
	server.OnClose = sync.OnceFunc(func() {
		release()
		all.mutex.Lock()
		defer all.mutex.Unlock()
		delete(all.open, server)
		sent, received := server.Traffic()
		all.sent += sent
		all.received += received
	})
	return way.decision
}

// Traffic returns how many bytes the sandbox's connections have sent and received so far.
func (g *Gateway) Traffic() (sent, received uint64) {
	all := &g.connections
	all.mutex.Lock()
	defer all.mutex.Unlock()
	sent, received = all.sent, all.received
	for server := range all.open {
		moreSent, moreReceived := server.Traffic()
		sent += moreSent
		received += moreReceived
	}
	return sent, received
}

func (all *connections) markFronted(opened endpoint.Target) {
	all.mutex.Lock()
	defer all.mutex.Unlock()
	for _, c := range all.open {
		if c.way.target == opened {
			c.fronted = true
		}
	}
}
