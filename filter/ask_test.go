package filter

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/carrel-sandbox/carrel/filter/internal/endpoint"
	"github.com/carrel-sandbox/carrel/filter/internal/stream"
	"github.com/carrel-sandbox/carrel/profiles"
)

// asker is a gateway on a fake network, with the profile's settings that it was given last.
type asker struct {
	*Gateway
	t        *testing.T
	network  profiles.Network
	lookedUp sync.Map
}

func newAsker(t *testing.T, network profiles.Network) *asker {
	a := &asker{Gateway: NewGateway(&Rules{}, nil, func(Decision) {}), t: t}
	t.Cleanup(a.Close)
	a.outside.isOwn = func(addr netip.Addr) bool { return addr.String() == "192.0.2.99" }
	a.outside.lookUp = func(_ context.Context, name string) ([]netip.Addr, error) {
		a.lookedUp.Store(name, true)
		return []netip.Addr{netip.MustParseAddr("192.0.2.1")}, nil
	}
	a.dial = func(context.Context, string) (stream.Conn, error) { return saying(nil, 0), nil }
	a.use(network, nil)
	return a
}

func (a *asker) use(network profiles.Network, err error) {
	if err != nil {
		a.t.Fatal(err)
	}
	a.network = network
	rules, err := Compile(network, noVariables)
	if err == nil {
		err = a.SetRules(rules)
	}
	if err != nil {
		a.t.Fatal(err)
	}
	synctest.Wait()
}

// connect returns the outcome so far, which is "waiting" until the connection is opened or refused.
func (a *asker) connect(target string) *atomic.Value {
	t, err := endpoint.ParseTarget(target, 0)
	if err != nil {
		a.t.Fatal(err)
	}
	outcome := new(atomic.Value)
	outcome.Store("waiting")
	go func() {
		_, _, err := a.open(t, forTunnel)
		if err != nil {
			outcome.Store(err.Error())
		} else {
			outcome.Store("connected")
		}
	}()
	synctest.Wait()
	return outcome
}

func (a *asker) want(outcome *atomic.Value, part string) {
	a.t.Helper()
	if got := outcome.Load().(string); !strings.Contains(got, part) {
		a.t.Errorf("got %q, want %q", got, part)
	}
}

func TestEachKindOfAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAsker(t, profiles.Network{Ask: texts("*"), Allow: texts("ok.test"), Deny: texts("never.test")})
		a.want(a.connect("ok.test:443"), "connected")
		a.want(a.connect("never.test:443"), "from network.deny")
		a.want(a.connect("10.0.0.1:443"), notListed)
		a.want(a.connect("192.0.2.99:443"), "own addresses")
		a.want(a.connect("localhost:80"), notListed)

		first, second := a.connect("yes.test:443"), a.connect("YES.test.:443")
		revoked, refused, ignored := a.connect("no.test:443"), a.connect("once.test:443"), a.connect("late.test:443")
		if open := a.Questions(); len(open) != 4 || open[0].Target != "yes.test:443" || open[0].Connections != 2 {
			t.Fatalf("the questions are %+v", open)
		}
		if _, early := a.lookedUp.Load("yes.test"); early {
			t.Error("the name was looked up before the answer")
		}
		a.use(Grant(a.network, profiles.Text{Value: "yes.test"}))
		a.want(first, "connected")
		a.want(second, "connected")
		a.want(revoked, "waiting")
		a.use(Revoke(a.network, "no.test:443"))
		a.want(revoked, byRevoke)
		a.want(a.connect("no.test:443"), byRevoke)
		a.Refuse("once.test:443", "use the mirror")
		synctest.Wait()
		a.want(refused, "the answer was no: use the mirror")
		a.want(ignored, "waiting")
		time.Sleep(defaultAskTimeout)
		synctest.Wait()
		a.want(ignored, "no answer came within 1m0s")
		if open := a.Questions(); len(open) != 0 {
			t.Errorf("the questions are %+v", open)
		}
		a.lookedUp.Range(func(name, _ any) bool {
			if name != "ok.test" && name != "yes.test" {
				t.Errorf("%s was looked up", name)
			}
			return true
		})
	})
}

func TestQuestionsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAsker(t, profiles.Network{Ask: texts("*"), Allow: texts("ok.test")})
		for i := range maxQuestions {
			a.want(a.connect(fmt.Sprintf("n%d.test:443", i)), "waiting")
		}
		a.want(a.connect("more.test:443"), "16 questions are open already")
		for range maxWaiting - maxQuestions {
			a.want(a.connect("n0.test:443"), "waiting")
		}
		a.want(a.connect("n0.test:443"), "512 connections are waiting already")
		a.want(a.connect("ok.test:443"), "connected")
		a.Refuse("n0.test:443", "")
		a.want(a.connect("more.test:443"), "waiting")
	})
}
