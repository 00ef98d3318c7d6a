package shell

import (
	"strings"
	"testing"
)

// A state that was cut short is never taken for a whole one.
func FuzzState(f *testing.F) {
	f.Add("/work\x00A=1\n\x00")
	f.Add("/work\x00A=")
	f.Fuzz(func(t *testing.T, output string) {
		state, isWhole := Parse([]byte(output))
		if isWhole != strings.HasPrefix(output, state.Dir+"\x00"+state.script+"\x00") {
			t.Errorf("%q gives %+v, %v", output, state, isWhole)
		}
	})
}
