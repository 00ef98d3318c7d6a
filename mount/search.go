package mount

import (
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/git"
	"github.com/carrel-sandbox/carrel/profiles"
)

// search finds the protected names in the working directory and the folders below it.
type search struct {
	protector
	names   []string
	entries int
	origin  profiles.Origin
}

func (p protector) searchFrom(workdir string, depth int) error {
	p.firm = true
	s := search{
		protector: p,
		// .gitmodules is protected only by a search, since `git submodule add` writes it.
		names:  append([]string{git.ModulesName}, protectedNames...),
		origin: profiles.Origin{Key: "the search for protected names"},
	}
	top := s.host.resolve(workdir).path
	if !s.leadsToWriting(top) {
		return nil
	}
	// Here, the names that are missing are reported too if they appear.
	s.grant = s.grantAbove(top)
	for _, name := range s.names {
		s.protect(child(top, name), name)
	}
	s.protectRepository(top)
	return s.visit(top, depth)
}

func (s *search) leadsToWriting(path string) bool {
	if s.accessAt(path).write {
		return true
	}
	for grant := range s.writable {
		if fsutil.Within(grant, path) {
			return true
		}
	}
	return false
}

func (s *search) visit(path string, depth int) error {
	entries, err := os.ReadDir(path)
	s.grant = s.grantAbove(path)
	if errors.Is(err, fs.ErrPermission) && s.accessAt(path).write {
		// The agent may have closed the folder itself, to hide what is in it.
		s.deny(path, facts{kind: folder}, DenyWrite, &Rule{Effect: DenyWrite, Path: path, Origin: s.origin})
	}
	s.entries += len(entries)
	if s.entries > maxWalkEntries {
		return s.origin.Errorf("there are more than %d files; search fewer levels", maxWalkEntries)
	}
	for _, entry := range entries {
		if name := entry.Name(); strings.EqualFold(name, git.PointerName) {
			s.protectRepository(path)
		} else if name[0] == '.' {
			s.protectEntry(path, strings.ToLower(name))
		}
	}
	// Packages are many, and no one opens an editor or a shell in one.
	if depth == 1 || strings.HasSuffix(path, "/node_modules") {
		return nil
	}
	for _, entry := range entries {
		next := child(path, entry.Name())
		if entry.IsDir() && entry.Name() != git.PointerName && s.leadsToWriting(next) {
			if err := s.visit(next, depth-1); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *search) protectEntry(folder, entry string) {
	for _, name := range s.names {
		if fsutil.Within(name, entry) {
			s.protect(child(folder, name), name)
		}
	}
}
