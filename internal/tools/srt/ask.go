package srt

import (
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/filter"
	"github.com/carrel-sandbox/carrel/profiles"
)

// This file turns the rules that ask about a whole host into network.ask. A question is about a
// connection, so a rule that asks about a path, a method or a file stays a denial.

func (t *translation) addAskRule(written profiles.Text) error {
	if !strings.HasPrefix(strings.TrimSpace(written.Value), "WebFetch") {
		return t.addDenyRule(written)
	}
	p, err := t.parsePermission(written)
	if p.tool != "" {
		t.network.asked = append(t.network.asked, p.subject)
	}
	return err
}

// finishAsking comes after all of allow is known. In these settings asking wins over allowing, and in a
// profile it is the reverse. So an allowed host that a question covers leaves allow, and where a wider
// entry would let the host through unasked, the host is denied.
func (t *translation) finishAsking() {
	into := &t.profile.Network
	// Earlier files' questions are weighed again, against what this file allows.
	asked := slices.DeleteFunc(slices.Clone(into.Ask), func(host profiles.Text) bool { return !isTranslated(host) })
	asked = append(asked, t.network.asked...)
	into.Ask = slices.DeleteFunc(into.Ask, isTranslated)
	for _, host := range asked {
		isCovered := func(allowed profiles.Text) bool {
			hasNoPort := !strings.Contains(host.Value, ":")
			return strings.EqualFold(host.Value, allowed.Value) || hasNoPort && covers(host.Value, allowed.Value)
		}
		rest := slices.DeleteFunc(slices.Clone(into.Allow), isCovered)
		if t.canAsk && !t.managed.locks(lockOfDomains) && filter.WouldAsk(host, rest) {
			into.Allow = rest
			into.Ask = append(into.Ask, host)
		} else {
			into.Deny = append(into.Deny, host)
		}
	}
}

func isTranslated(host profiles.Text) bool {
	return strings.Contains(host.Origin.Key, "permissions.ask") || strings.Contains(host.Origin.Key, "askRead")
}
