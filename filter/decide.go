package filter

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/carrel-sandbox/carrel/filter/internal/endpoint"
)

// attempt is what the sandbox is trying to reach.
type attempt struct {
	// kind is Connect or DNS. A DNS query has no port, and is allowed if any port would be.
	kind   Kind
	target endpoint.Target
	// addresses are those that the target leads to. They are nil until it has been looked up.
	addresses []netip.Addr
	// isOwn reports whether an address is this machine's. It is needed only with addresses.
	isOwn func(netip.Addr) bool
}

// decide is the one decision on a host, for connections and DNS queries alike. It does no I/O.
// A connection is decided twice: by name before any look-up, and again with the addresses found.
// Those among them that may be dialled are returned.
func (r *Rules) decide(a attempt) (Decision, []netip.Addr) {
	d := connectionTo(a.target)
	if a.kind == DNS {
		d = Decision{Kind: DNS, Target: a.target.Name}
	}

	// 1. A denial of the target wins over everything.
	if denial := r.denialOf(a.target); denial != nil {
		return d.denyBy(denial), nil
	}

	// 2. So does git.push, for ssh to one of its hosts.
	if a.target.Port == sshPort {
		if entry := r.pushRuleFor(a.target); entry != nil {
			return d.denyUnseenPush(entry), nil
		}
	}

	// 3. The target must be in allow, or else in ask.
	listedBy := bestMatch(r.allow, a)
	mustAsk := listedBy == nil
	if mustAsk {
		listedBy = bestMatch(r.ask, a)
	}
	if listedBy == nil {
		return d.deny(notListed, addToAllow(d.Target)), nil
	}

	// 4. A denial of any address that the target leads to wins too.
	for _, addr := range a.addresses {
		if denial := r.denialOf(endpoint.At(addr).WithPort(a.target.Port)); denial != nil {
			return d.denyBy(denial), nil
		}
	}

	// 5. Sensitive addresses are dropped, unless a rule names them. Some address must be left.
	usable := slices.DeleteFunc(slices.Clone(a.addresses), func(addr netip.Addr) bool {
		return r.objectionTo(addr, a, listedBy) != ""
	})
	if len(a.addresses) > 0 && len(usable) == 0 {
		last := a.addresses[len(a.addresses)-1]
		return d.deny(fmt.Sprintf("%s is %s", last, r.objectionTo(last, a, listedBy)), allowAddress(last, a)), nil
	}

	// 6. Only a connection waits for an answer. DNS inside looks nothing up, so it can reply at once.
	if mustAsk && a.kind == Connect {
		return d.ask(listedBy), nil
	}
	return d.allow(listedBy.String()), usable
}

// decideByName is decide before any look-up.
func (r *Rules) decideByName(kind Kind, t endpoint.Target) Decision {
	d, _ := r.decide(attempt{kind: kind, target: t})
	return d
}

func (r *Rules) denialOf(t endpoint.Target) *rule {
	return find(r.deny, func(denial *rule) bool {
		if !denial.matchesPort(t.Port) {
			return false
		}
		if t.IsName() {
			return denial.matchesName(t.Name)
		}
		return denial.matchesName(t.Addr.String()) || denial.containsAddressOrEmbedded(t.Addr)
	})
}

// bestMatch returns the rule that covers an attempt. It prefers any other to "*", which gives less.
func bestMatch(rules []rule, a attempt) *rule {
	matches := func(r *rule) bool { return (a.kind == DNS || r.matchesPort(a.target.Port)) && r.covers(a.target.Host) }
	if specific := find(rules, func(r *rule) bool { return !r.isStar() && matches(r) }); specific != nil {
		return specific
	}
	return find(rules, func(r *rule) bool { return r.isStar() && matches(r) })
}

// objectionTo says why an allowed target may not lead to addr, or returns "" if it may.
func (r *Rules) objectionTo(addr netip.Addr, a attempt, listedBy *rule) string {
	if pin, pinned := r.pins[a.target.Name]; pinned && pin == addr {
		return ""
	}
	namesIt := func(each *rule) bool { return each.matchesPort(a.target.Port) && each.namesAddress(addr) }
	if namesIt(listedBy) || find(r.allow, namesIt) != nil {
		return ""
	}
	if kind := endpoint.Sensitive(addr, a.isOwn); kind != "" {
		return kind
	}
	denial := find(r.denyResolved, func(each *rule) bool { return each.containsAddressOrEmbedded(addr) })
	if denial != nil {
		return "denied by " + denial.String()
	}
	if listedBy.isStar() && !endpoint.IsPublic(addr) {
		return `a private address, which "*" does not cover`
	}
	return ""
}

// allowAddress is the remedy for an objection.
func allowAddress(addr netip.Addr, a attempt) string {
	remedy := addToAllow(endpoint.At(addr).WithPort(a.target.Port).String())
	if a.target.IsName() {
		return "pin the name under network.hosts, or " + remedy
	}
	return remedy
}

// decideClaim judges the name that a client gives inside a connection, as SNI or
// Host. One address often serves many names, and the server goes by this one.
func (r *Rules) decideClaim(opened, claimed endpoint.Target) Decision {
	d := r.decideByName(Connect, claimed)
	isUnlisted := d.Rule == notListed
	switch {
	case (isUnlisted || d.askedBy != nil) && !opened.IsRemoteName():
		return d.allow("a rule for an address allows every name that it serves")
	case isUnlisted:
		return d.deny(notListed+", but asked of "+opened.Host.String(), d.Mend)
	}
	return d
}
