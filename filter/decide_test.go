package filter

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/carrel-sandbox/carrel/filter/internal/endpoint"
	"github.com/carrel-sandbox/carrel/profiles"
)

func texts(words string) (list []profiles.Text) {
	for word := range strings.FieldsSeq(words) {
		list = append(list, profiles.Text{Value: word})
	}
	return list
}

func noVariables(string) string { return "" }

func compile(t testing.TB, allow, deny string) *Rules {
	t.Helper()
	pins := []profiles.Pair{{Name: "Pinned.test.", Value: "127.0.0.1"}}
	rules, err := Compile(profiles.Network{Allow: texts(allow), Deny: texts(deny), Hosts: pins}, noVariables)
	if err != nil {
		t.Fatal(err)
	}
	return rules
}

// Nothing here is dialled: the look-up is a fake, and the decision only returns addresses.
func TestDecide(t *testing.T) {
	const refusedAtOnce, refusedAfterLookUp = "refused at once", "refused after a look-up"
	for _, c := range []struct{ allow, deny, target, resolvesTo, want string }{
		{"a.test", "", "A.test.:22", "192.0.2.1", "192.0.2.1"},
		{"a.test", "", "b.a.test:80", "192.0.2.1", refusedAtOnce},
		{"*.a.test", "", "c.b.a.test:80", "192.0.2.1", "192.0.2.1"},
		{"*.a.test", "", "a.test:80", "192.0.2.1", refusedAtOnce},
		{"a.test:443", "", "a.test:80", "192.0.2.1", refusedAtOnce},
		{"192.0.2.1", "", "a.test:80", "192.0.2.1", refusedAtOnce},
		{"a.test", "", "192.0.2.1:80", "", refusedAtOnce},
		{"*", "*.test:22", "a.test:22", "192.0.2.1", refusedAtOnce},
		{"*", "*.test:22", "a.test:80", "192.0.2.1", "192.0.2.1"},
		{"*", "192.0.2.2", "a.test:80", "192.0.2.1 192.0.2.2", refusedAfterLookUp},
		{"*", "192.0.2.0/24", "[::ffff:192.0.2.1]:80", "", refusedAtOnce},
		{"*", "192.0.2.0/24", "[64:ff9b::192.0.2.1]:80", "", refusedAtOnce},
		{"*", "", "10.0.0.1:80", "", refusedAtOnce},
		{"*", "", "a.test:80", "100.64.0.1", refusedAfterLookUp},
		{"*", "", "a.test:80", "240.0.0.1 198.18.0.1 192.0.0.8 192.88.99.1 64:ff9b::f000:1", refusedAfterLookUp},
		{"*", "", "a.test:80", "100::1 2001::1 2001:2::1 5f00::1 64:ff9b:1::1 fec0::1 ::a00:1", refusedAfterLookUp},
		{"*", "", "a.test:80", "192.0.0.9", "192.0.0.9"},
		{"*", "", "a.test:80", "2001:3::1", "2001:3::1"},
		{"*", "", "240.0.0.1:80", "", refusedAtOnce},
		{"a.test", "", "a.test:80", "240.0.0.1", "240.0.0.1"},
		{"a.test", "", "a.test:80", "fd00:c1::a9fe:a9fe fd00:42::42 fd00:a9fe:a9fe::1", refusedAfterLookUp},
		{"a.test", "", "a.test:80", "fd00:100::100:200 fd00:ec2::23 fd00:ec2::253", refusedAfterLookUp},
		{"a.test", "", "a.test:80", "fd00:42::43", "fd00:42::43"},
		{"* a.test", "", "a.test:80", "10.0.0.1", "10.0.0.1"},
		{"*", "", "192.0.2.99:80", "", refusedAtOnce},
		{"*", "", "localhost:80", "", refusedAtOnce},
		{"a.test", "", "a.test:80", "127.0.0.1 192.0.2.1 ::1", "192.0.2.1"},
		{"a.test", "", "a.test:80", "192.0.2.99", refusedAfterLookUp},
		{"a.test", "", "a.test:80", ":: 0.0.0.1 fe80::1 224.0.0.1 255.255.255.255", refusedAfterLookUp},
		{"a.test", "", "a.test:80", "169.254.169.254 fd00:ec2::254 100.100.100.200 168.63.129.16", refusedAfterLookUp},
		{"a.test", "", "a.test:80", "64:ff9b::a9fe:a9fe 2002:7f00:1::", refusedAfterLookUp},
		{"a.test 127.0.0.0/8:80", "", "a.test:80", "127.0.0.9", "127.0.0.9"},
		{"a.test 127.0.0.0/8:80", "", "a.test:81", "127.0.0.9", refusedAfterLookUp},
		{"0.0.0.0/0", "", "127.0.0.1:80", "", refusedAtOnce},
		{"0.0.0.0/0", "", "10.0.0.1:80", "", "10.0.0.1"},
		{"0.0.0.0/8", "127.0.0.0/8", "0.0.0.0:80", "", refusedAtOnce},
		{"", "", "pinned.test:80", "", refusedAtOnce},
		{"pinned.test", "", "pinned.test:80", "", "127.0.0.1"},
		{"pinned.test", "127.0.0.1", "pinned.test:80", "", refusedAtOnce},
		{"localhost:80", "", "localhost:80", "", "127.0.0.1 ::1"},
		{"127.0.0.1:80", "", "localhost:80", "", "127.0.0.1"},
	} {
		refused := refusedAtOnce
		outside := network{
			isOwn: func(addr netip.Addr) bool { return addr.String() == "192.0.2.99" },
			lookUp: func(context.Context, string) (found []netip.Addr, _ error) {
				refused = refusedAfterLookUp
				for word := range strings.FieldsSeq(c.resolvesTo) {
					found = append(found, netip.MustParseAddr(word))
				}
				return found, nil
			},
		}
		asked, err := endpoint.ParseTarget(c.target, 0)
		if err != nil {
			t.Fatal(err)
		}
		way, err := compile(t, c.allow, c.deny).findRoute(t.Context(), asked, forTunnel, outside)
		got := strings.Trim(fmt.Sprint(way.addresses), "[]")
		if !way.decision.Allowed {
			got = refused
		}
		if got != c.want {
			t.Errorf("%+v: got %q (%v)", c, got, err)
		}
	}
}

func TestBadRules(t *testing.T) {
	for text, want := range map[string]string{
		"http://me@a.com:8080/x": `write "a.com:8080"`, "a.com/path": `write "a.com"`, ".a.com": `write "*.a.com"`,
		"a.*.com": "whole first label", "a.com:0": "1 to 65535", "a.com:https": "1 to 65535",
		"a b":         "letters, digits",
		"10.0.0.0/33": "a range is written", "010.0.0.1": "leading zeros", "[a.com]:1": "brackets",
		"localhost":      "needs a port",
		"localhost:3128": "gateway's own port", "fe80::1%eth0": "letters, digits", "*ü.test": "must be ASCII",
	} {
		_, err := Compile(profiles.Network{Allow: []profiles.Text{{Value: text}}}, noVariables)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestABadProxyIsRefusedWithoutItsPassword(t *testing.T) {
	for _, proxy := range []string{
		"socks4://me:hunter2@a.test:1", "http://me:hunter2#@a.test", "http://me:hunter2/x@a.test",
	} {
		_, err := Compile(profiles.Network{Allow: texts("a.test")}, func(name string) string {
			return map[string]string{"https_proxy": proxy}[name]
		})
		if err == nil || !strings.Contains(err.Error(), "HTTPS_PROXY") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", proxy, err)
		}
	}
}
