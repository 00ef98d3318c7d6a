// Package fsutil has the small file helpers that many packages share: comparing paths
// as text, opening them without following symlinks, borrowing a descriptor, and relaying a pipe.
//
// The comparisons follow no symlink and do not interpret "..", so a security check
// must give them canonical paths.
package fsutil

import "strings"

// Within reports whether path is folder or lies beneath it.
func Within(path, folder string) bool {
	rest, ok := strings.CutPrefix(path, folder)
	return ok && (rest == "" || rest[0] == '/' || folder == "/")
}

// Beneath reports whether path lies beneath folder, and is not folder itself.
func Beneath(path, folder string) bool { return path != folder && Within(path, folder) }

// EscapeGlob returns the pattern that matches text alone.
func EscapeGlob(text string) string {
	var escaped strings.Builder
	for i := range len(text) {
		if strings.IndexByte(`*?[]{}\`, text[i]) >= 0 {
			escaped.WriteByte('\\')
		}
		escaped.WriteByte(text[i])
	}
	return escaped.String()
}

// WithinAny reports whether a relative path, or a folder above it, is in a set. There "" stands for the top.
func WithinAny(path string, set map[string]bool) bool {
	for ; path != ""; path = path[:max(0, strings.LastIndexByte(path, '/'))] {
		if set[path] {
			return true
		}
	}
	return set[""]
}
