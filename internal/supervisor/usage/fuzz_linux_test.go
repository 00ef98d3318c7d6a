package usage

import (
	"strings"
	"testing"
)

// A process chooses its own name, and must not be able to forge the fields after it.
func FuzzStat(f *testing.F) {
	f.Add("a) S 9 (")
	f.Fuzz(func(t *testing.T, name string) {
		parseStat(name)
		p, ok := parseStat("5 (" + name + ") S 7" + strings.Repeat(" 0", 40))
		if !ok || p.parent != 7 || p.name != name {
			t.Errorf("%q gives %+v", name, p)
		}
	})
}
