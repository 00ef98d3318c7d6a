package filter

import (
	"fmt"
	"slices"

	"github.com/carrel-sandbox/carrel/profiles"
)

// byRevoke is the origin of the denials that Revoke adds, which Grant may lift again.
const byRevoke = "carrel revoke"

// Grant returns network with one more host allowed. It lifts no denial of the profile's.
func Grant(network profiles.Network, host profiles.Text) (profiles.Network, error) {
	granted, err := parseAllow(host)
	if err != nil {
		return network, err
	}
	network.Deny = without(network.Deny, func(denial rule) bool {
		return denial.source.Origin.Key == byRevoke && granted.includes(denial)
	})
	for _, source := range network.Deny {
		if denial, err := parseRule(source); err == nil && denial.includes(granted) {
			return network, fmt.Errorf("%s stays denied by %s", host.Value, &denial)
		}
	}
	network.Allow = append(without(network.Allow, granted.equals), host)
	return network, nil
}

// Revoke returns network with a host taken away, whichever rules allowed it. The
// rule "*" is only removed, and leaves the hosts that other rules name.
func Revoke(network profiles.Network, host string) (profiles.Network, error) {
	source := profiles.Text{Value: host, Origin: profiles.Origin{Key: byRevoke}}
	revoked, err := parseRule(source)
	if err != nil {
		return network, err
	}
	before := len(network.Allow)
	network.Allow = without(network.Allow, func(allowed rule) bool {
		return revoked.includes(allowed) && (allowed.isStar() || !revoked.isStar())
	})
	// A wider rule cannot be cut, so the host gets a denial of its own. That also answers a question with no.
	wider := without(slices.Concat(network.Allow, network.Ask), func(each rule) bool { return !each.overlaps(revoked) })
	if len(wider) > 0 && !revoked.isStar() {
		network.Deny = append(without(network.Deny, revoked.equals), source)
	} else if len(network.Allow) == before {
		return network, fmt.Errorf("no rule allows %s; check its spelling", host)
	}
	return network, nil
}

// without returns a copy of sources, less those whose rule matches.
func without(sources []profiles.Text, matches func(rule) bool) []profiles.Text {
	return slices.DeleteFunc(slices.Clone(sources), func(source profiles.Text) bool {
		r, err := parseRule(source)
		return err == nil && matches(r)
	})
}

// WouldAsk reports whether host is a valid entry of network.ask, no part of which allow lets through unasked.
func WouldAsk(host profiles.Text, allow []profiles.Text) bool {
	asked, err := parseReachable(host)
	return err == nil && len(without(allow, asked.overlaps)) == len(allow)
}
