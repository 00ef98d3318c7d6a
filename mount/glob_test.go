package mount

import (
	"math/rand/v2"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
)

func TestTheQuickTestsOfASegmentLoseNoMatch(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(parts ...string) (text string) {
		for range 1 + random.IntN(4) {
			text += parts[random.IntN(len(parts))]
		}
		return text
	}
	for range 50_000 {
		glob := pick("a", "b", ",", "é", "*", "?", "[ab]", "[^a]", "{a,b}", "{,a*}", `\*`, `\a`, "]")
		name := pick("a", "b", ",", "é", "*", "]")
		s := parseSegment(glob)
		if want, err := doublestar.Match(glob, name); err == nil && s.matches(name) != want {
			t.Fatalf("%q on %q gives %t", glob, name, !want)
		}
	}
}

// The host's /proc changes during a walk, and a zombie's folders give errors.
func TestNoGlobSearchesProc(t *testing.T) {
	rule := &Rule{Effect: DenyRead, Glob: "/pro[c]/*/status"}
	p, err := parsePattern(rule)
	if err != nil {
		t.Fatal(err)
	}
	p.start = "/"
	if err := matchAll([]*pattern{p}, "/"); err != nil || len(p.matches) > 0 {
		t.Errorf("got %v and %v", p.matches, err)
	}
}
