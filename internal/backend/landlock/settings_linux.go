package landlock

import (
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// soughtUpwards are the files that tools look for in each folder above a project. They stop at one that is closed.
var soughtUpwards = []string{
	".yarnrc", ".yarnrc.yml", ".cargo/config.toml", ".cargo/config", "Cargo.toml", "go.work", "pyproject.toml",
	".editorconfig",
}

// closedSettings returns the names of those that are closed, above any folder that the command can write.
// To make them look absent, every open and stat must be trapped, so that is done only if there are any.
func (s *sandbox) closedSettings() (names []string) {
	seen := map[string]bool{}
	for _, r := range s.rules {
		if r.access != write || !r.isFolder || filepath.Dir(r.path) == string(s.spec.Scratch) {
			continue
		}
		for folder := filepath.Dir(r.path); !seen[folder]; folder = filepath.Dir(folder) {
			seen[folder] = true
			for _, sought := range soughtUpwards {
				path, name := filepath.Join(folder, sought), filepath.Base(sought)
				if unix.Access(path, unix.F_OK) == nil && !s.isReadable(path, false) && !slices.Contains(names, name) {
					names = append(names, name)
				}
			}
		}
	}
	return names
}
