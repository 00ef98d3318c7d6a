package filter

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/carrel-sandbox/carrel/filter/internal/endpoint"
	"github.com/carrel-sandbox/carrel/profiles"
)

// The ports inside on which the gateway serves clients that know about proxies.
const (
	HTTPPort  = 3128
	SOCKSPort = 1080
)

// NameServer is the address inside at which the gateway answers DNS.
const NameServer = "127.0.0.53"

// Rules is a profile's network section, checked and compiled. It never changes.
type Rules struct {
	allow, deny, denyResolved []rule
	ask                       []rule
	askTimeout                time.Duration
	pins                      map[string]netip.Addr
	resolver                  netip.AddrPort
	upstream                  upstream
	published                 []Published
	accepted                  []Accepted
	requests, denyRequests    []requestList
	pushes                    []pushRule
}

// Compile checks every host, address and port in network. getenv reads the
// caller's environment, for its proxy variables.
func Compile(network profiles.Network, getenv func(name string) string) (*Rules, error) {
	r := &Rules{pins: map[string]netip.Addr{}}
	for _, add := range []func(profiles.Network) error{
		r.addHosts, r.addAsk, r.addPorts, r.addPins, r.addReasons, r.addRequests, r.addResolver,
	} {
		if err := add(network); err != nil {
			return nil, err
		}
	}
	if err := r.addPushes(network, getenv); err != nil {
		return nil, err
	}
	if err := r.addUpstream(network, getenv); err != nil {
		return nil, err
	}
	return r, nil
}

func parseAll[S, T any](sources []S, parse func(S) (T, error)) ([]T, error) {
	all := make([]T, 0, len(sources))
	for _, source := range sources {
		parsed, err := parse(source)
		if err != nil {
			return nil, err
		}
		all = append(all, parsed)
	}
	return all, nil
}

func (r *Rules) addHosts(network profiles.Network) (err error) {
	r.allow, err = parseAll(network.Allow, parseReachable)
	if err != nil {
		return err
	}
	r.deny, err = parseAll(network.Deny, parseRule)
	if err != nil {
		return err
	}
	r.denyResolved, err = parseAll(network.DenyResolved, parseDenyResolved)
	return err
}

// reachable returns the rules for all that the sandbox may reach, at once or after an answer.
func (r *Rules) reachable() []rule {
	if len(r.ask) == 0 {
		return r.allow
	}
	return slices.Concat(r.allow, r.ask)
}

// parseReachable is parseAllow for a rule that needs listeners inside.
func parseReachable(source profiles.Text) (rule, error) {
	r, err := parseAllow(source)
	if err == nil && isGatewayPort(r.port) && r.containsLocalhost() {
		return r, source.Origin.Errorf("%s is the gateway's own port inside; "+
			"pin a name to 127.0.0.1 under network.hosts and allow that name", source.Value)
	}
	return r, err
}

func isGatewayPort(port uint16) bool { return port == HTTPPort || port == SOCKSPort }

func parseDenyResolved(source profiles.Text) (rule, error) {
	r, err := parseRule(source)
	if err == nil && (r.name != "" || r.port != 0) {
		return r, source.Origin.Errorf("%q is not an address or a range; write one such as 10.0.0.0/8, without a port",
			source.Value)
	}
	return r, err
}

func (r *Rules) addPins(network profiles.Network) error {
	for _, pin := range network.Hosts {
		name, err := endpoint.CanonicalName(pin.Name)
		if err != nil {
			return pin.Origin.Errorf("%q is not one host name: %w", pin.Name, err)
		}
		if name == endpoint.Localhost || endpoint.Named(name).IsAgent() {
			return pin.Origin.Errorf("%s cannot be pinned; remove it", name)
		}
		h, err := endpoint.ParseHost(pin.Value)
		if err != nil || h.IsName() {
			return pin.Origin.Errorf("%q is not an address; write one such as 10.8.1.2, without a port", pin.Value)
		}
		r.pins[name] = h.Addr
	}
	return nil
}

// addReasons gives entries of deny the text that their refusals carry.
func (r *Rules) addReasons(network profiles.Network) error {
	reasons := map[string]string{}
	for _, reason := range network.DenyReasons {
		reasons[strings.ToLower(reason.Name)] = reason.Value
	}
	denied := map[string]bool{}
	for i := range r.deny {
		entry := strings.ToLower(r.deny[i].source.Value)
		r.deny[i].reason = reasons[entry]
		denied[entry] = true
	}
	for _, reason := range network.DenyReasons {
		if !denied[strings.ToLower(reason.Name)] {
			return reason.Origin.Errorf("network.deny has no entry %q; add it there, or remove its reason", reason.Name)
		}
	}
	return nil
}

func (r *Rules) addResolver(network profiles.Network) error {
	source := network.Resolver
	if source.Value == "" {
		return nil
	}
	t, err := endpoint.ParseTarget(source.Value, dnsPort)
	if err != nil || t.IsName() {
		return source.Origin.Errorf("%q is not the address of a DNS server; "+
			"write one such as 10.0.0.2 or 127.0.0.1:5353", source.Value)
	}
	r.resolver = netip.AddrPortFrom(t.Addr, t.Port)
	return nil
}

// String lists the rules, one to a line and without any password.
func (r *Rules) String() string {
	lines := slices.Concat(
		describe("allow", r.allow), describe("ask", r.ask), describe("deny", r.deny),
		describe("deny_resolved", r.denyResolved),
		describeRequests("requests", r.requests), describeRequests("deny_requests", r.denyRequests),
		describePushes(r.pushes),
	)
	for _, name := range slices.Sorted(maps.Keys(r.pins)) {
		lines = append(lines, fmt.Sprintf("pin %s %s", name, r.pins[name]))
	}
	for _, p := range r.published {
		lines = append(lines, fmt.Sprintf("publish %d:%d", p.Host, p.Inside))
	}
	for _, a := range r.accepted {
		lines = append(lines, fmt.Sprintf("accept %d from %s", a.Port, a.Caller.Value))
	}
	if r.resolver.IsValid() {
		lines = append(lines, "resolver "+r.resolver.String())
	}
	for _, proxy := range []*proxyServer{r.upstream.plain, r.upstream.tunnel, r.upstream.socks} {
		if proxy != nil {
			lines = append(lines, "upstream_proxy "+proxy.address)
		}
	}
	return strings.Join(slices.Compact(lines), "\n")
}

func describe(key string, rules []rule) (lines []string) {
	for _, each := range rules {
		lines = append(lines, key+" "+each.source.Value)
	}
	return lines
}
