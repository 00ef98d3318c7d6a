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

	"github.com/carrel-sandbox/carrel/filter/internal/endpoint"
	"github.com/carrel-sandbox/carrel/filter/internal/http1"
	"github.com/carrel-sandbox/carrel/filter/internal/inspect"
)

// Explain returns the decision on a connection to HOST:PORT, as far as it can be
// made without a look-up. A name that it allows may yet resolve to a refused address.
func (r *Rules) Explain(hostAndPort string) (Decision, error) {
	t, err := endpoint.ParseTarget(hostAndPort, 0)
	if err != nil {
		return Decision{}, fmt.Errorf("%q is not HOST:PORT: %w", hostAndPort, err)
	}
	return r.routeWithoutLookUp(t).decision, nil
}

// ExplainRequest returns the decision on a request with no header and no body.
func (r *Rules) ExplainRequest(in *Inspection, method, address string) (Decision, error) {
	t, u, addressErr := parseWebAddress(address)
	uri, uriErr := url.ParseRequestURI(u.Path)
	if addressErr != nil || uriErr != nil || !httpguts.ValidHeaderFieldName(method) {
		return Decision{}, errors.New("write a method and a web address, as in `GET https://example.com/path`")
	}
	request, invalid := inspect.NewRequest(&http.Request{Method: strings.ToUpper(method), URL: uri, RequestURI: u.Path})
	d := in.decideRequest(r, t, u.Scheme == "https", request, invalid)

	way := r.routeWithoutLookUp(t)
	if way.decision.Allowed {
		way.decision = in.decideRoute(context.Background(), way, r, offline())
	}
	if !way.decision.Allowed {
		return d.deny(way.decision.Rule, way.decision.Mend), nil
	}
	if !in.inspects(t) {
		return d.allow(way.decision.Rule), nil
	}
	return d, nil
}

// parseWebAddress takes an address without a scheme for one with https.
func parseWebAddress(address string) (endpoint.Target, http1.URL, error) {
	address, _, _ = strings.Cut(address, "#")
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	u, _ := http1.SplitURL(address)
	defaultPort := endpoint.WebPort(u.Scheme)
	if defaultPort == 0 {
		return endpoint.Target{}, u, errors.New("the scheme is not http or https")
	}
	t, err := endpoint.ParseTarget(u.Authority, defaultPort)
	return t, u, err
}

func (r *Rules) routeWithoutLookUp(t endpoint.Target) route {
	way, _ := r.findRoute(context.Background(), t, forTunnel, offline()) // the decision by name stands
	return way
}

// offline is a network on which every look-up fails.
func offline() network {
	return network{
		lookUp: func(context.Context, string) ([]netip.Addr, error) { return nil, errors.ErrUnsupported },
		isOwn:  new(endpoint.OwnAddresses).Contains,
	}
}
