package git

import (
	"os"
	"path/filepath"
)

// WorktreeOf returns the nearest folder at or above a canonical path that has a .git, or "".
func WorktreeOf(path string) string {
	for ; ; path = filepath.Dir(path) {
		if _, err := os.Lstat(filepath.Join(path, PointerName)); err == nil {
			return path
		}
		if path == filepath.Dir(path) {
			return ""
		}
	}
}
