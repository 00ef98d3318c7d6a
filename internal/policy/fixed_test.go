package policy

import (
	"reflect"
	"strings"
	"testing"

	"github.com/carrel-sandbox/carrel/profiles"
)

func TestOnlyAChangeOfAFixedKeyIsRefused(t *testing.T) {
	h := newHost(t)
	const own = `filesystem: {write: [.]}
network: {allow: [a.test], ask: [b.test], publish: ["8000"], upstream: {http: "http://p.test:1"}}
git: {push: {a.test/r: [main]}}`
	p, err := h.resolve(h.parse(own)).WithPublished(profiles.Publication{Text: profiles.Text{Value: "9000"}})
	if err != nil {
		t.Fatal(err)
	}
	for text, key := range map[string]string{
		"network: {allow: [c.test]}":                                   "",
		"\n" + strings.Replace(own, "[a.test]", "[a.test, c.test]", 1): "",
		`network: {publish: ["8000", "9000"]}`:                         "",
		`network: {publish: ["9000"]}`:                                 "network.publish",
		"network: {ask: [c.test]}":                                     "network.ask",
		`network: {upstream: {http: "http://q.test:1"}}`:               "network.upstream.http",
		"git: {push: {a.test/r: [other]}}":                             "git.push",
	} {
		err := p.CheckFixedKeys(h.parse(text).Network)
		if (err == nil) != (key == "") || err != nil && !strings.HasPrefix(err.Error(), key+" cannot be replaced") {
			t.Errorf("%s gave %v", text, err)
		}
	}
}

// A new key must be added to WithHosts or to CheckFixedKeys.
func TestEveryNetworkKeyIsReplacedOrRefused(t *testing.T) {
	h := newHost(t)
	p := h.resolve(h.parse("filesystem: {write: [.]}"))
	var network profiles.Network
	var try func(name string, field reflect.Value)
	try = func(name string, field reflect.Value) {
		switch {
		case field.Kind() == reflect.Slice:
			field.Set(reflect.MakeSlice(field.Type(), 1, 1))
		case field.Type() == reflect.TypeFor[profiles.Text]():
			field.Set(reflect.ValueOf(profiles.Text{Value: "x"}))
		default:
			for inner, value := range field.Fields() {
				try(inner.Name, value)
			}
			return
		}
		next, _ := p.WithHosts(network) // the value need not be valid
		if isReplaced := !reflect.DeepEqual(next.Network(), p.Network()); isReplaced == (p.CheckFixedKeys(network) != nil) {
			t.Errorf("%s is both replaced and refused, or neither", name)
		}
		field.SetZero()
	}
	try("Network", reflect.ValueOf(&network).Elem())
}
