package git

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

// Whatever the two configs hold, the host's gains nothing but upstreams.
func FuzzConfig(f *testing.F) {
	const host = "[remote \"origin\"]\n\turl = a\n[core]\n\tpager = less\\\n"
	f.Add(host, "[branch \"a\\\"]\"]\nremote = origin\nmerge = \"refs/#\\\\\"\n[core]fsmonitor")
	f.Add("\ufeff[branch.a]remote=x;c\r\n[core]k", "[branch \"a\"]\nremote = .")
	f.Fuzz(func(t *testing.T, hostText, wantedText string) {
		host, hostErr := ParseConfig(hostText)
		wanted, wantedErr := ParseConfig(wantedText)
		if hostErr != nil || wantedErr != nil {
			return
		}
		accepted := Upstreams(Diff(host, wanted), wanted, host)
		published, err := host.Apply(accepted)
		want := host.byKey()
		for _, change := range accepted {
			want[change.Key] = change.Values
		}
		maps.DeleteFunc(want, func(_ Key, values []string) bool { return len(values) == 0 })
		if err != nil || !maps.EqualFunc(published.byKey(), want, slices.Equal) {
			t.Errorf("with %q, %q became %q: %v", accepted, hostText, published.Text, err)
		}
	})
}

// An index that is written anew has the flags that were asked for, and is still acceptable.
func FuzzSetFlags(f *testing.F) {
	const hashSize = 20
	gitlink := Entry{Path: "sub", Object: strings.Repeat("1", hashSize)}
	gitlink.header[modeAt+2] = 0xe0
	for _, version := range []byte{2, 4} {
		index := gitlink.appendTo([]byte{'D', 'I', 'R', 'C', 0, 0, 0, version, 0, 0, 0, 1}, uint32(version), "")
		f.Add(append(index, make([]byte, hashSize)...))
	}
	gitDir := f.TempDir()
	f.Fuzz(func(t *testing.T, index []byte) {
		edited, _ := SetFlags(index, gitDir, func(e *Entry) { e.AssumeUnchanged = true })
		if edited == nil || CheckIndex(index, hashSize) != nil {
			return
		}
		_, err := parseIndex(edited, hashSize, func(e rawEntry) error {
			if !e.entry().AssumeUnchanged || leavesWorktree(e.path) {
				t.Errorf("the entry is now %+v", e.entry())
			}
			return nil
		})
		if err != nil {
			t.Errorf("%q became %q: %v", index, edited, err)
		}
	})
}
