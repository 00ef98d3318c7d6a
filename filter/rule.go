package filter

import (
	"errors"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/filter/internal/endpoint"
	"github.com/carrel-sandbox/carrel/profiles"
)

// rule is one entry of a list of hosts, such as allow or deny.
type rule struct {
	// name is a canonical name, in which * stands for anything.
	name      string
	addresses []netip.Prefix
	// port is 0 for every port.
	port   uint16
	source profiles.Text
	// reason is the profile's own text for a refusal.
	reason string
}

func (r *rule) String() string { return cite(r.source) }

// cite gives a setting with its origin, as Decision.Rule has it.
func cite(source profiles.Text) string { return source.Origin.String() + ": " + source.Value }

func find(rules []rule, matches func(*rule) bool) *rule {
	for i := range rules {
		if matches(&rules[i]) {
			return &rules[i]
		}
	}
	return nil
}

// isStar is true of the rule "*", with or without a port.
func (r *rule) isStar() bool { return r.name == "*" }

func (r *rule) matchesPort(port uint16) bool { return r.port == 0 || r.port == port }

func (r *rule) matchesName(name string) bool {
	// Neither side can hold a slash or any other character that Match reads.
	matched, _ := path.Match(r.name, name)
	return matched
}

func (r *rule) containsAddress(addr netip.Addr) bool {
	return slices.ContainsFunc(r.addresses, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// containsAddressOrEmbedded also sees through NAT64 and 6to4, as a denial must.
func (r *rule) containsAddressOrEmbedded(addr netip.Addr) bool {
	return r.containsAddress(addr) || r.containsAddress(endpoint.Embedded(addr))
}

func (r *rule) containsLocalhost() bool {
	return r.containsAddress(endpoint.Loopback4) || r.containsAddress(endpoint.Loopback6)
}

// namesAddress is containsAddress, but not for a range such as 0.0.0.0/0, whose
// author did not have loopback or the metadata service in mind.
func (r *rule) namesAddress(addr netip.Addr) bool {
	return r.containsAddress(addr) && r.addresses[0].Bits() >= 8
}

// covers reports whether the rule, as an entry of allow, lets a host be reached. "*" is for public hosts only.
func (r *rule) covers(h endpoint.Host) bool {
	switch {
	case h.Name == endpoint.Localhost:
		return r.containsLocalhost()
	case r.isStar():
		return h.IsName() && !h.IsAgent() || !h.IsName() && endpoint.IsPublic(h.Addr)
	case h.IsName():
		return r.matchesName(h.Name)
	}
	return r.containsAddress(h.Addr)
}

// matches reports whether a target, as it is spelled, is one of the rule's. "*" matches every host.
func (r *rule) matches(t endpoint.Target) bool {
	if !r.matchesPort(t.Port) {
		return false
	}
	return r.matchesName(t.Host.String()) || r.containsAddress(t.Addr) ||
		t.Name == endpoint.Localhost && r.containsLocalhost()
}

func firstMatch(rules []rule, t endpoint.Target) *rule {
	return find(rules, func(r *rule) bool { return r.matches(t) })
}

// ruleKey is equal for rules that match the same targets. Only localhost has a second address.
type ruleKey struct {
	name   string
	prefix netip.Prefix
	port   uint16
}

func (r rule) key() ruleKey {
	key := ruleKey{name: r.name, port: r.port}
	if len(r.addresses) > 0 {
		key.prefix = r.addresses[0]
	}
	return key
}

func (r rule) equals(other rule) bool { return r.key() == other.key() }

// includes reports whether r matches all that other does.
func (r rule) includes(other rule) bool { return r.matchesPort(other.port) && r.includesHosts(other) }

func (r rule) includesHosts(other rule) bool {
	if other.name != "" {
		return r.matchesName(other.name)
	}
	if r.isStar() {
		return true
	}
	inner := other.addresses[0]
	return r.containsAddress(inner.Addr()) && (r.name == endpoint.Localhost || r.addresses[0].Bits() <= inner.Bits())
}

func (r rule) overlaps(other rule) bool {
	return (r.matchesPort(other.port) || other.port == 0) && (r.includesHosts(other) || other.includesHosts(r))
}

// directPorts are those on which a client that ignores the proxy can connect. Each
// needs a listener, so a rule for every port gets the three usual ones.
func (r *rule) directPorts() []uint16 {
	if r.port == 0 {
		return []uint16{22, 80, 443}
	}
	return []uint16{r.port}
}

// parseAllow is parseRule, less the forms that would allow more than their author meant.
func parseAllow(source profiles.Text) (rule, error) {
	r, err := parseRule(source)
	switch {
	case err != nil:
		return r, err
	case !r.isStar() && strings.Contains(strings.TrimPrefix(r.name, "*."), "*"):
		return r, source.Origin.Errorf(`%q: in allow, * stands alone or as the whole first label; `+
			`write "*.example.com", or a range as 10.8.0.0/16`, source.Value)
	case r.name == endpoint.Localhost && r.port == 0:
		return r, source.Origin.Errorf("localhost needs a port, or it would open every service on this machine; " +
			"write localhost:PORT")
	}
	return r, nil
}

func parseRule(source profiles.Text) (rule, error) {
	r := rule{source: source}
	if host, ok := webAddressHost(source.Value); ok {
		return r, source.Origin.Errorf("%q is a web address, but a rule names a host; write %q", source.Value, host)
	}
	text, port, err := endpoint.SplitPort(source.Value)
	if err == nil {
		r.port = port
		err = r.parseHosts(text)
	}
	if err != nil {
		return r, source.Origin.Errorf("%q is not a host: %w", source.Value, err)
	}
	return r, nil
}

func (r *rule) parseHosts(text string) error {
	switch {
	case strings.Contains(text, "/"):
		prefix, err := netip.ParsePrefix(text)
		if err != nil || prefix.Addr().Is4In6() {
			return errors.New("a range is written 10.8.0.0/16 or 2001:db8::/32")
		}
		r.addresses = []netip.Prefix{prefix.Masked()}
		return nil
	case strings.HasPrefix(text, ".") && len(text) > 1:
		return errors.New(`for every name below it, write "*` + text + `"`)
	case strings.Contains(text, "*"):
		return r.parseWildcard(text)
	}
	h, err := endpoint.ParseHost(text)
	if err != nil {
		return err
	}
	r.name = h.Name
	if h.Name == endpoint.Localhost {
		r.addresses = []netip.Prefix{prefixOf(endpoint.Loopback4), prefixOf(endpoint.Loopback6)}
	} else if !h.IsName() {
		r.addresses = []netip.Prefix{prefixOf(h.Addr)}
	}
	return nil
}

func (r *rule) parseWildcard(text string) error {
	name, err := endpoint.FoldName(text)
	if err != nil {
		return err
	}
	for label := range strings.SplitSeq(name, ".") {
		// Punycode moves a label's letters about, so the * would no longer be where it was.
		wasEncoded := strings.HasPrefix(label, "xn--") && !strings.Contains(strings.ToLower(text), label)
		if wasEncoded && strings.Contains(label, "*") {
			return errors.New("a label with a * must be ASCII")
		}
	}
	r.name = name
	_, err = endpoint.CanonicalName(strings.ReplaceAll(name, "*", "a"))
	return err
}

func prefixOf(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }

// webAddressHost returns the host of text, if text is a URL or a host with a path.
func webAddressHost(text string) (string, bool) {
	_, rest, hasScheme := strings.Cut(text, "://")
	if !hasScheme {
		rest = text
	}
	authority, _, hasPath := strings.Cut(rest, "/")
	if _, err := netip.ParseAddr(strings.TrimPrefix(authority, "[")); err == nil && !hasScheme {
		return "", false // a range
	}
	return authority[strings.LastIndex(authority, "@")+1:], hasScheme || hasPath
}
