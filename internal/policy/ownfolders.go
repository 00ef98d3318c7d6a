package policy

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/mount"
)

// This file is about folders that are the command's and not the host's: those of filesystem.private, and those in its
// home that env.path puts on PATH.

// privateRules expands filesystem.private.
func (r *resolver) privateRules() (rules []mount.Rule, err error) {
	for _, entry := range r.profile.Filesystem.Private {
		path, err := r.path(entry)
		if err != nil {
			return nil, err
		}
		rules = append(rules, mount.Rule{Path: path, Origin: entry.Origin})
	}
	r.policy.privateFolders = rules
	return rules, nil
}

// CheckWithoutMounts refuses filesystem.private, for a backend that cannot mount.
func (p *Policy) CheckWithoutMounts(backend string) error {
	if len(p.privateFolders) == 0 {
		return nil
	}
	first := p.privateFolders[0]
	return first.Origin.Errorf("the %s backend cannot make %s private, as it has no mounts; "+
		"leave this out, and point the program to $TMPDIR", backend, first.Path)
}

// extendPath puts the folders of env.path first on PATH. They need not exist, since the command may make them.
func (r *resolver) extendPath() error {
	var folders []string
	for _, entry := range r.profile.Env.Path {
		folder, err := r.path(entry)
		if err != nil {
			return err
		}
		if strings.ContainsAny(folder, ":\x00") {
			return entry.Origin.Errorf("a folder on PATH cannot hold a colon or a NUL; give each folder an entry")
		}
		folders = append(folders, folder)
	}
	r.policy.addedToPath = len(folders)
	if len(folders) > 0 {
		r.policy.Path = strings.Join(slices.Concat(folders, filepath.SplitList(r.policy.Path)), ":")
		// Path already ends in the PATH of env.set, which would otherwise replace it.
		delete(r.policy.variables.Set, "PATH")
	}
	return nil
}

// InHome returns where a path is if the command's home folder is at home, as on a backend that cannot mount.
func (p *Policy) InHome(home, path string) string {
	if home == p.Home || !fsutil.Beneath(path, p.Home) || !p.Files.Read(path).Private {
		return path
	}
	return home + path[len(p.Home):]
}

// pathAt returns PATH for a command whose home folder is at home.
func (p *Policy) pathAt(home string) string {
	folders := strings.Split(p.Path, ":")
	for i, folder := range folders[:p.addedToPath] {
		folders[i] = p.InHome(home, folder)
	}
	return strings.Join(folders, ":")
}

// KeptMode returns the mode of a file in the persistent home. found is false if the path is not of one.
func (p *Policy) KeptMode(path string) (mode fs.FileMode, found bool) {
	if p.Plan.HomeSource == "" {
		return 0, false
	}
	kept := p.InHome(p.Plan.HomeSource, path)
	if kept == path {
		return 0, false
	}
	// A link leads elsewhere inside than here, so it is taken for a program, and the kernel decides.
	info, err := os.Lstat(kept)
	if err != nil {
		return 0, false
	}
	return info.Mode(), true
}
