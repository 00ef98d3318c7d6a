package mount

import (
	"cmp"
	"iter"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
)

// Every path in this file is absolute and clean.

func child(folder, name string) string {
	if folder == "/" {
		return "/" + name
	}
	return folder + "/" + name
}

func parent(path string) string {
	return path[:max(1, strings.LastIndexByte(path, '/'))]
}

// overlap reports whether two paths are the same, or one lies beneath the other.
func overlap(a, b string) bool { return fsutil.Within(a, b) || fsutil.Within(b, a) }

// descent yields each folder on the way down to path, and path, but not "/".
func descent(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for end := 2; end <= len(path); end++ {
			if (end == len(path) || path[end] == '/') && !yield(path[:end]) {
				return
			}
		}
	}
}

// contentsFirst is treeOrder reversed.
func contentsFirst(a, b string) int { return treeOrder(b, a) }

// treeOrder sorts a folder directly before its contents: "a", "a/b", "a-b".
func treeOrder(a, b string) int {
	for i := range min(len(a), len(b)) {
		switch {
		case a[i] == b[i]:
		case a[i] == '/':
			return -1
		case b[i] == '/':
			return 1
		default:
			return cmp.Compare(a[i], b[i])
		}
	}
	return cmp.Compare(len(a), len(b))
}
