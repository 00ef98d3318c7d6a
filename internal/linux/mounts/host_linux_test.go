package mounts

import (
	"slices"
	"testing"
)

// A mount that is wrongly left out would stay writable, so the order of the table must not matter.
func TestOnlyCoveredMountsAreLeftOut(t *testing.T) {
	table := parseMounts(`5 4 0:5 / /a/shown rw - 9p none rw
6 3 0:6 / /a/covered/deep rw - 9p none rw
3 2 0:3 / /a/covered rw - 9p none rw
4 2 0:4 / /a rw - 9p none rw
7 8 0:7 / /a\040b rw,noexec - tmpfs none rw
8 2 0:8 / /a\040b rw - overlay none rw
2 1 0:2 / / rw - overlay none rw
`)
	var paths []string
	for _, m := range table.beneath("/") {
		paths = append(paths, m.path)
	}
	if want := []string{"/a", "/a b", "/a/shown"}; !slices.Equal(paths, want) {
		t.Errorf("got %q, want %q", paths, want)
	}
	if m := table.at("/a b/file"); m.obeysReadOnly || m.attributes == 0 {
		t.Errorf("got %+v", m)
	}
}
