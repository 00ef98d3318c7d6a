package filter

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/carrel-sandbox/carrel/filter/internal/inspect"
)

// Explain returns the decision on a connection to HOST:PORT, as far as it can be
// made without a look-up. A name that it allows may yet resolve to a refused address.
func (r *Rules) Explain(hostAndPort string) (Decision, error) {
	t, err := parseTarget(hostAndPort, 0)
	if err != nil {
		return Decision{}, fmt.Errorf("%q is not HOST:PORT: %w", hostAndPort, err)
	}
	way, err := r.decide(context.Background(), t, forTunnel, withoutLookUps())
	if refused, ok := errors.AsType[refusal](err); ok {
		return refused.Decision, nil
	}
	return Decision{Kind: Connect, Target: t.String(), Allowed: true, Rule: way.rule.String()}, nil
}

// ExplainRequest returns the decision on a request with no header and no body.
func (r *Rules) ExplainRequest(in *Inspection, method, address string) (Decision, error) {
	address, _, _ = strings.Cut(address, "#")
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	scheme, authority, path, _ := (&request{uri: address}).absolute()
	usualPort, known := map[string]uint16{"http": 80, "https": 443}[scheme]
	t, err := parseTarget(authority, usualPort)
	uri, uriErr := url.ParseRequestURI(path)
	if !known || err != nil || uriErr != nil || !httpguts.ValidHeaderFieldName(method) {
		return Decision{}, errors.New("write a method and a web address, as in `GET https://example.com/path`")
	}
	seen, invalid := inspect.NewRequest(&http.Request{Method: strings.ToUpper(method), URL: uri, RequestURI: path})
	d := in.decide(r, t, scheme == "https", seen, invalid)
	connection, err := r.Explain(t.String())
	if !connection.Allowed || !in.inspects(t) {
		d.Allowed, d.Rule, d.Mend = connection.Allowed, connection.Rule, connection.Mend
	}
	if way, _ := r.decide(context.Background(), t, forTunnel, withoutLookUps()); d.Allowed {
		if refused, ok := errors.AsType[refusal](in.admitRoute(context.Background(), way, r, withoutLookUps())); ok {
			d.Allowed, d.Rule, d.Mend = false, refused.Rule, refused.Mend
		}
	}
	return d, err
}

func withoutLookUps() network {
	return network{
		lookUp: func(context.Context, string) ([]netip.Addr, error) { return nil, errors.ErrUnsupported },
		isOwn:  new(ownAddresses).contains,
	}
}
