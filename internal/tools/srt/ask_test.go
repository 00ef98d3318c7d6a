package srt

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/carrel-sandbox/carrel/profiles"
)

func TestAskRulesAskOnlyWhereNothingPassesUnasked(t *testing.T) {
	claude := func(key, host string) string {
		return fmt.Sprintf(`{"permissions": {%q: ["WebFetch(domain:%s)"]}}`, key, host)
	}
	for _, c := range []struct {
		files []string
		want  string
	}{
		{[]string{claude("ask", "a.test")}, "allow [] ask [a.test] deny []"},
		{[]string{claude("allow", "x.a.test"), claude("ask", "*.a.test")}, "allow [] ask [*.a.test] deny []"},
		{[]string{claude("ask", "a.test"), claude("allow", "a.test")}, "allow [] ask [a.test] deny []"},
		{[]string{claude("ask", "a.test"), claude("allow", "*.test")}, "allow [*.test] ask [] deny [a.test]"},
		{[]string{claude("ask", "a.*.test")}, "allow [] ask [] deny [a.*.test]"},
		{
			[]string{`{"network": {"allowedDomains": ["a.test", "b.test"], "askRead": ["a.test", "b.test/x"]}}`},
			"allow [b.test] ask [a.test] deny []",
		},
	} {
		var files []string
		for _, text := range c.files {
			files = append(files, write(t, filepath.Join(t.TempDir(), "settings.json"), text))
		}
		p, err := Load(files, "", &Notes{})
		if err != nil {
			t.Fatal(err)
		}
		values := func(texts []profiles.Text) (all []string) {
			for _, text := range texts {
				all = append(all, text.Value)
			}
			return all
		}
		n := p.Network
		got := fmt.Sprint("allow ", values(n.Allow), " ask ", values(n.Ask), " deny ", values(n.Deny))
		if got != c.want {
			t.Errorf("%s: got %s, want %s", c.files, got, c.want)
		}
	}
}
