package patch

import (
	"strings"
	"testing"
)

func FuzzPatch(f *testing.F) {
	f.Add("a\x1b", "a\nb\n", "a\n\u202ec", true)
	f.Add("a b", "", "\x1b[2J\r\n", false)
	f.Fuzz(func(t *testing.T, path, before, after string, forTerminal bool) {
		if path == "" || before == after {
			return
		}
		var patch strings.Builder
		file := File{Old: textSide(path, before), New: textSide(path, after)}
		err := Write(&patch, []string{path}, []File{file}, Style{ForTerminal: forTerminal})
		if err != nil || strings.ContainsAny(patch.String(), "\x00\x07\x08\x1b\u009b\u202e") {
			t.Errorf("got %q, %v", patch.String(), err)
		}
	})
}
