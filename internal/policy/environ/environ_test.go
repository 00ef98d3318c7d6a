package environ

import (
	"slices"
	"testing"

	"github.com/carrel-sandbox/carrel/profiles"
)

func TestPrecedence(t *testing.T) {
	rules := profiles.Env{
		Pass: []profiles.Text{{Value: "NODE_*"}, {Value: "HTTP*"}},
		Deny: []profiles.Text{{Value: "NODE_AUTH*"}, {Value: "TZ"}},
		Set:  []profiles.Pair{{Name: "A", Value: "first"}, {Name: "A", Value: "last"}, {Name: "HOME", Value: "/set"}},
	}
	selection, err := Select(rules, map[string]string{
		"LANG": "C", "LC_TIME": "C", "TZ": "UTC", "TOKEN": "t", "NODE_ENV": "test", "NODE_AUTH_TOKEN": "t",
		"HTTP_PROXY": "http://user:password@proxy",
	})
	if err != nil {
		t.Fatal(err)
	}
	env := selection.With(map[string]string{"HTTP_PROXY": "own", "HOME": "/own"})
	want := []string{"A=last", "HOME=/set", "HTTP_PROXY=own", "LANG=C", "LC_TIME=C", "NODE_ENV=test"}
	if !slices.Equal(env.List(), want) {
		t.Errorf("got %q, want %q", env.List(), want)
	}
	if !env["NODE_ENV"].Passed || env["LANG"].Passed {
		t.Errorf("only what env.pass lets through may be marked: %+v", env)
	}
}

func TestBadRulesAreRefused(t *testing.T) {
	for _, rules := range []profiles.Env{
		{Pass: []profiles.Text{{Value: "A=1"}}},
		{Deny: []profiles.Text{{Value: "["}}},
		{Pass: []profiles.Text{{Value: "https_proxy"}}},
		{Set: []profiles.Pair{{Name: "A=B"}}},
		{Set: []profiles.Pair{{Name: "A", Value: "\x00"}}},
	} {
		if _, err := Select(rules, nil); err == nil {
			t.Errorf("%+v was accepted", rules)
		}
	}
}
