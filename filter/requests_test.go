package filter

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/netip"
	"strings"
	"testing"

	"github.com/carrel-sandbox/carrel/filter/internal/endpoint"
	"github.com/carrel-sandbox/carrel/filter/internal/stream"
	"github.com/carrel-sandbox/carrel/profiles"
)

func listing(host string, rules ...string) []profiles.Listing {
	l := profiles.Listing{Name: host}
	for _, each := range rules {
		l.Values = append(l.Values, profiles.Text{Value: each})
	}
	return []profiles.Listing{l}
}

func inspecting(t *testing.T, network profiles.Network) (*Rules, *Inspection) {
	t.Helper()
	network.Allow = []profiles.Text{{Value: "*"}}
	rules, err := Compile(network, noVariables)
	if err != nil {
		t.Fatal(err)
	}
	in, err := NewInspection(rules, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	return rules, in
}

// fakeNetwork resolves alias.test to 192.0.2.9, and every other name to 192.0.2.1.
func fakeNetwork() network {
	return network{
		isOwn: func(netip.Addr) bool { return false },
		lookUp: func(_ context.Context, name string) ([]netip.Addr, error) {
			if name == "alias.test" {
				return []netip.Addr{netip.MustParseAddr("192.0.2.9")}, nil
			}
			return []netip.Addr{netip.MustParseAddr("192.0.2.1")}, nil
		},
	}
}

func TestADenialWinsButForItsExceptions(t *testing.T) {
	rules, in := inspecting(t, profiles.Network{
		Requests:     append(listing("git.a.test", "* /org/**", "* /other/**"), listing("closed.a.test")...),
		DenyRequests: listing("*.a.test", "WRITE /** unless git.a.test/org/** /open"),
	})
	for asked, allowed := range map[string]bool{
		"POST git.a.test/org/x": true, "POST git.a.test/other/x": false, "GET git.a.test/other/x": true,
		"POST git.a.test/org/../x": false,
		"POST git.a.test/open":     false, "POST b.a.test/open": true, "POST b.a.test/org/x": false,
		"GET closed.a.test/": false, "POST b.test/": true,
	} {
		method, address, _ := strings.Cut(asked, " ")
		if d, err := rules.ExplainRequest(in, method, address); err != nil || d.Allowed != allowed {
			t.Errorf("%s: %+v, %v", asked, d, err)
		}
	}
}

func TestAnAddressDoesNotLeadPastRequestRules(t *testing.T) {
	rules, in := inspecting(t, profiles.Network{Requests: append(listing("ok.test:443"), listing("192.0.2.9")...)})
	outside := fakeNetwork()
	for asked, refused := range map[string]bool{
		"192.0.2.1:443": true, "[64:ff9b::c000:201]:443": true, "alias.test:443": true,
		"192.0.2.1:22": false, "192.0.2.2:443": false, "neighbour.test:443": false,
		"ok.test:443": false, "192.0.2.9:443": false,
	} {
		to, _ := endpoint.ParseTarget(asked, 0)
		way, err := rules.findRoute(t.Context(), to, forTunnel, outside)
		if err != nil || !way.decision.Allowed {
			t.Fatal(way, err)
		}
		if d := in.decideRoute(t.Context(), way, rules, outside); d.Allowed == refused {
			t.Errorf("%s: %+v", asked, d)
		}
	}
}

func TestNeitherARevokeNorRulesForAllOpenAnAddress(t *testing.T) {
	outside := fakeNetwork()
	for name, settings := range map[string]profiles.Network{
		"revoked": {Deny: texts("ok.test")}, "rules for all": {DenyRequests: listing("*", "TRACE /**")},
	} {
		settings.Requests = listing("ok.test")
		rules, in := inspecting(t, settings)
		for asked, refused := range map[string]bool{
			"192.0.2.1:443": true, "192.0.2.2:443": false, "neighbour.test:443": false,
		} {
			to, _ := endpoint.ParseTarget(asked, 0)
			way, err := rules.findRoute(t.Context(), to, forTunnel, outside)
			if err != nil || !way.decision.Allowed {
				t.Fatal(way, err)
			}
			if d := in.decideRoute(t.Context(), way, rules, outside); d.Allowed == refused {
				t.Errorf("%s, %s: %+v", name, asked, d)
			}
		}
	}
}

func TestOnlyAnInspectedHostCanGetRequestRulesLater(t *testing.T) {
	rules, in := inspecting(t, profiles.Network{Requests: listing("ok.test", "GET /**")})
	g := NewGateway(rules, nil, func(Decision) {})
	defer g.Close()
	g.Inspection = in
	for host, taken := range map[string]bool{"ok.test:443": true, "other.test": false} {
		next, _ := inspecting(t, profiles.Network{DenyRequests: listing(host, "* /**")})
		if err := g.SetRules(next); (err == nil) != taken {
			t.Errorf("%s: %v", host, err)
		}
	}
}

func FuzzRequestRule(f *testing.F) {
	f.Add("WRITE /** unless a.test:1/b /c")
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := parseRequestRule(profiles.Text{Value: text}, rule{}, true)
		if err == nil && len(parsed.unless) != max(0, len(strings.Fields(text))-3) {
			t.Errorf("%q has %d exceptions", text, len(parsed.unless))
		}
	})
}

// What is passed on is what the client sent, and passes again.
func FuzzCopyRequests(f *testing.F) {
	f.Add([]byte("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n\r\n"+
		"GET / HTTP/1.1\r\nUpgrade: websocket\r\n\r\nx"), uint8(3))
	f.Fuzz(func(t *testing.T, data []byte, chunk uint8) {
		var once, twice bytes.Buffer
		_ = copyRequests(&once, stream.New(saying(data, chunk)))
		err := copyRequests(&twice, stream.New(saying(once.Bytes(), 255)))
		if err != nil && !errors.Is(err, io.EOF) || once.Len() > len(data) || once.String() != twice.String() {
			t.Errorf("%q passes as %q, and then %q: %v", data, &once, &twice, err)
		}
	})
}
