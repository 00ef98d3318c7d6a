package filter

import (
	"crypto/x509"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/filter/internal/endpoint"
	"github.com/carrel-sandbox/carrel/filter/internal/inspect"
	"github.com/carrel-sandbox/carrel/profiles"
)

// Inspection is what one run needs for the hosts that have request rules or
// secrets. Unlike Rules, it lasts as long as the run: the command has its root
// certificate and its placeholders. It is nil if there are no such hosts.
type Inspection struct {
	authority *inspect.Authority
	// hosts are all that are inspected, and restricted are those among them where some requests are refused.
	hosts, restricted []rule
	secrets           []secret
	// http2Slots has an entry for each connection that speaks HTTP/2, or may come to.
	http2Slots chan struct{}
}

type secret struct {
	*inspect.Secret
	hosts  []rule
	source profiles.Secret
}

// NewInspection makes a run's root certificate and placeholders. value gives a secret's
// current value, from many goroutines. Its errors are shown inside.
func NewInspection(
	rules *Rules, secrets []profiles.Secret, value func(profiles.Secret) (string, error),
) (*Inspection, error) {
	withRules := rules.hostsWithRules()
	if len(secrets)+len(withRules) == 0 {
		return nil, nil
	}
	in := &Inspection{hosts: withRules, restricted: slices.Clone(withRules), http2Slots: make(chan struct{}, maxHTTP2)}
	for _, source := range secrets {
		hosts, err := parseAll(source.Hosts, parseAllow)
		if err != nil {
			return nil, err
		}
		if len(hosts) == 0 {
			return nil, source.Origin.Errorf("it names no host; list those that it is for under hosts")
		}
		read := func() (string, error) { return value(source) }
		in.secrets = append(in.secrets, secret{inspect.NewSecret(read), hosts, source})
		in.hosts = append(in.hosts, hosts...)
		if source.Exclusive.On {
			in.restricted = append(in.restricted, hosts...)
		}
	}
	var err error
	in.authority, err = inspect.NewAuthority(nameConstraints(in.hosts))
	return in, err
}

// nameConstraints returns the domains and addresses that contain every one of hosts.
func nameConstraints(hosts []rule) (domains []string, addresses []netip.Prefix) {
	for _, h := range hosts {
		addresses = append(addresses, h.addresses...)
		star := strings.LastIndex(h.name, "*")
		switch {
		case star >= 0:
			_, domain, _ := strings.Cut(h.name[star:], ".")
			domains = append(domains, domain)
		case h.name != "":
			domains = append(domains, h.name)
		case h.containsLocalhost():
			domains = append(domains, endpoint.Localhost)
		}
	}
	return domains, addresses
}

// Root is the certificate that the command must trust.
func (in *Inspection) Root() *x509.Certificate { return in.authority.Root }

// StandIns returns the placeholder that the command has for each secret, by name.
func (in *Inspection) StandIns() map[string]string {
	placeholders := map[string]string{}
	for _, s := range in.secrets {
		placeholders[s.source.Name] = s.Placeholder
	}
	return placeholders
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
	for _, entry := range rules.pushes {
		needed = append(needed, entry.host)
	}
	for _, s := range in.secrets {
		if err := s.Check(); err != nil {
			return err
		}
		needed = append(needed, s.hosts...)
	}
	for _, h := range needed {
		if !slices.ContainsFunc(rules.reachable(), h.overlaps) {
			return h.source.Origin.Errorf("%s is not allowed, and this key allows nothing by itself; %s",
				h.source.Value, addToAllow(h.source.Value))
		}
	}
	return nil
}

// checkChange refuses request rules for a host that the run's root certificate does not cover.
func (in *Inspection) checkChange(rules *Rules) error {
	for _, h := range rules.hostsWithRules() {
		if in == nil || !slices.ContainsFunc(in.restricted, func(known rule) bool { return known.includes(h) }) {
			return h.source.Origin.Errorf("%s had no request rules at the start; start again to give it some",
				h.source.Value)
		}
	}
	return nil
}

func (in *Inspection) inspects(t endpoint.Target) bool {
	return in != nil && firstMatch(in.hosts, t) != nil
}

// secretsFor returns a target's secrets, and the key that refuses other credentials there, if one does.
func (in *Inspection) secretsFor(t endpoint.Target) (secrets []*inspect.Secret, exclusive *profiles.Switch) {
	if in == nil {
		return nil, nil
	}
	for _, s := range in.secrets {
		if firstMatch(s.hosts, t) == nil {
			continue
		}
		secrets = append(secrets, s.Secret)
		if s.source.Exclusive.On {
			exclusive = &s.source.Exclusive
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
