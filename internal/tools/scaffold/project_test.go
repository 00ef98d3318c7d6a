package scaffold

import (
	"strings"
	"testing"
)

func TestGOPROXYIsReadAsGoReadsItAndLosesItsPasswords(t *testing.T) {
	for _, c := range []struct{ list, want, hosts string }{
		{"https://a.test,direct", "https://a.test,direct", "a.test:443"},
		{"a.test, http://b.test|off", "https://a.test,http://b.test|off", "a.test:443 b.test:80"},
		{"me:hunter2@a.test:8443/go", "https://a.test:8443/go", "a.test:8443"},
		{"https://me:hunter2%@a.test,file:///modules,", "file:///modules", ""},
		{" , ", "", ""},
	} {
		var s survey
		got := s.allowGoProxies(c.list)
		var hosts []string
		for _, entry := range s.Allow {
			hosts = append(hosts, entry.Value)
		}
		if got != c.want || strings.Join(hosts, " ") != c.hosts || strings.Contains(s.String(), "hunter2") {
			t.Errorf("%q became %q, with\n%s", c.list, got, s.String())
		}
	}
}
