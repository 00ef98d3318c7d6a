package endpoint

import (
	"strings"
	"testing"
)

func FuzzHost(f *testing.F) {
	for _, seed := range []string{"A.test.:80", "[::ffff:1.2.3.4]:1", "ｂ.test", "0x7f.1", "xn--a.test"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		first, err := ParseTarget(text, 80)
		if err != nil {
			return
		}
		again, err := ParseTarget(first.String(), 0)
		if again != first || strings.ContainsFunc(strings.ReplaceAll(first.Name, ".", ""), isNotNameChar) {
			t.Errorf("%q reads as %v, and then as %v (%v)", text, first, again, err)
		}
	})
}
