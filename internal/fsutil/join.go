package fsutil

import "strings"

// Join returns path as seen from folder: an absolute path is returned as it is. Unlike filepath.Join it does not
// clean the result, because "link/.." is not ".".
func Join(folder, path string) string {
	switch {
	case strings.HasPrefix(path, "/"):
		return path
	case path == "" || path == ".":
		return folder
	}
	return strings.TrimSuffix(folder, "/") + "/" + strings.TrimPrefix(path, "./")
}
