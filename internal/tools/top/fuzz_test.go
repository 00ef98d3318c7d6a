package top

import (
	"strings"
	"testing"
)

// Nothing that is pasted counts as a key, however it is cut into reads.
func FuzzKeys(f *testing.F) {
	f.Add("a\x1b[A\x1bOs", uint8(3))
	f.Fuzz(func(t *testing.T, pasted string, cut uint8) {
		if strings.Contains(pasted, pasteEnd[2:]) {
			return
		}
		var reader keyReader
		input := []byte(pasteStart + pasted)
		at := int(cut) % len(input)
		if keys := append(reader.split(input[:at]), reader.split(input[at:])...); len(keys) > 0 {
			t.Errorf("%q gives the keys %q", pasted, keys)
		}
	})
}
