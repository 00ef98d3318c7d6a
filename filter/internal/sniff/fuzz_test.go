package sniff

import (
	"strings"
	"testing"
)

func FuzzFinalDot(f *testing.F) {
	const extensions = "\x00\x0b\x00\x00\x00\x07\x00\x05\x00\x00\x02a."
	f.Add([]byte("\x16\x03\x01\x00\x37" + strings.Repeat("\x00", 42) + extensions))
	f.Fuzz(func(t *testing.T, records []byte) {
		if name, dot, found := dottedName(records); found && records[dot] != '.' {
			t.Errorf("the dot of %q is not at %d in %q", name, dot, records)
		}
	})
}
