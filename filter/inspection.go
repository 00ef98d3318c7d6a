package filter

import (
	"crypto/x509"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/filter/internal/inspect"
	"github.com/carrel-sandbox/carrel/profiles"
)

// Inspection is what one run needs for the hosts that have request rules or
// secrets. Unlike Rules, it lasts as long as the run: the command holds its
// root and its stand-ins. It is nil if there are no such hosts.
type Inspection struct {
	authority *inspect.Authority
	// hosts are all that are inspected, and guarded those among them where some requests are refused.
	hosts, guarded []rule
	secrets        []secret
	// multiplexed has an entry for each connection that speaks HTTP/2, or may come to.
	multiplexed chan struct{}
}

type secret struct {
	*inspect.Secret
	hosts  []rule
	source profiles.Secret
}

// NewInspection makes a run's root and stand-ins. value gives a secret's current
// value, from many goroutines. Its errors are shown inside.
func NewInspection(rules *Rules, secrets []profiles.Secret, value func(profiles.Secret) (string, error)) (*Inspection, error) {
	if len(secrets)+len(rules.requests)+len(rules.denyRequests) == 0 {
		return nil, nil
	}
	in := &Inspection{hosts: rules.ruledHosts(), guarded: rules.ruledHosts(), multiplexed: make(chan struct{}, maxMultiplexed)}
	for _, source := range secrets {
		hosts, err := parseAll(source.Hosts, parseAllow)
		if err != nil {
			return nil, err
		} else if len(hosts) == 0 {
			return nil, source.Origin.Errorf("it names no host; list those that it is for under hosts")
		}
		in.secrets = append(in.secrets, secret{inspect.NewSecret(func() (string, error) { return value(source) }), hosts, source})
		if in.hosts = append(in.hosts, hosts...); source.Exclusive.On {
			in.guarded = append(in.guarded, hosts...)
		}
	}
	var err error
	in.authority, err = inspect.NewAuthority(bounds(in.hosts))
	return in, err
}

// bounds returns the domains and addresses that hold every one of hosts.
func bounds(hosts []rule) (domains []string, addresses []netip.Prefix) {
	for _, h := range hosts {
		addresses = append(addresses, h.addresses...)
		if star := strings.LastIndex(h.name, "*"); star >= 0 {
			_, domain, _ := strings.Cut(h.name[star:], ".")
			domains = append(domains, domain)
		} else if h.name != "" {
			domains = append(domains, h.name)
		} else if h.holdsAddress(loopback4) || h.holdsAddress(loopback6) {
			domains = append(domains, localhost)
		}
	}
	return domains, addresses
}

// Root is the certificate that the command must trust.
func (in *Inspection) Root() *x509.Certificate { return in.authority.Root }

// StandIns returns what the command has in place of each secret, by name.
func (in *Inspection) StandIns() map[string]string {
	standIns := map[string]string{}
	for _, s := range in.secrets {
		standIns[s.source.Name] = s.StandIn
	}
	return standIns
}

// Check says why a run cannot start: a secret has no value, or a host is not allowed.
func (in *Inspection) Check(rules *Rules) error {
	if in == nil {
		return nil
	}
	var needed []rule
	for _, list := range rules.requests {
		needed = append(needed, list.host)
	}
	for _, s := range in.secrets {
		if err := s.Check(); err != nil {
			return err
		}
		needed = append(needed, s.hosts...)
	}
	for _, h := range needed {
		if !slices.ContainsFunc(rules.allow, h.overlaps) {
			return h.source.Origin.Errorf("%s is not allowed, and this key allows nothing by itself; %s", h.source.Value, addToAllow(h.source.Value))
		}
	}
	return nil
}

// checkChange refuses request rules for a host that the run's root cannot vouch for.
func (in *Inspection) checkChange(rules *Rules) error {
	for _, h := range rules.ruledHosts() {
		if in == nil || !slices.ContainsFunc(in.guarded, func(known rule) bool { return known.includes(h) }) {
			return h.source.Origin.Errorf("%s had no request rules at the start; start again to give it some", h.source.Value)
		}
	}
	return nil
}

func (in *Inspection) inspects(t target) bool {
	return in != nil && find(in.hosts, func(h *rule) bool { return h.names(t) }) != nil
}

func (in *Inspection) guarding(t target) *rule {
	if in == nil {
		return nil
	}
	return find(in.guarded, func(h *rule) bool { return h.names(t) })
}

// secretsFor returns a target's secrets, and the key that refuses other credentials there, if one does.
func (in *Inspection) secretsFor(t target) (secrets []*inspect.Secret, exclusive *profiles.Switch) {
	for i, s := range in.secrets {
		if find(s.hosts, func(h *rule) bool { return h.names(t) }) != nil {
			if secrets = append(secrets, s.Secret); s.source.Exclusive.On {
				exclusive = &in.secrets[i].source.Exclusive
			}
		}
	}
	return secrets, exclusive
}

// String lists the secrets, one to a line and without their values.
func (in *Inspection) String() string {
	if in == nil {
		return ""
	}
	var text strings.Builder
	for _, s := range in.secrets {
		fmt.Fprintf(&text, "\nsecret %s for", s.source.Name)
		for _, h := range s.hosts {
			text.WriteString(" " + h.source.Value)
		}
		if s.source.Exclusive.On {
			text.WriteString(" (exclusive)")
		}
	}
	return text.String()
}
