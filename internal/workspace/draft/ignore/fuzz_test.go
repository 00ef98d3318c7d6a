package ignore

import (
	"testing"
)

// A negation of the last rule undoes it, whatever the rule is.
func FuzzRules(f *testing.F) {
	f.Add("*.o\n/a/**\r\n", `{b,c}\ `, "{b,c} ")
	f.Add("#\n!", "**/[a-c]/", "b")
	f.Fuzz(func(t *testing.T, earlier, rule, name string) {
		last := parse("/top", rule)
		if len(last) != 1 || !(Scope{folder: "/top", patterns: last}).matches(name, true) {
			return
		}
		last[0].negated = true
		if (Scope{folder: "/top", patterns: append(parse("/top", earlier), last...)}).matches(name, true) {
			t.Errorf("%q is ignored after %q and the negation of %q", name, earlier, rule)
		}
	})
}
