package draft

import (
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/git"
	"github.com/carrel-sandbox/carrel/mount"
)

// rules are what a draft remembers of the policy of its latest run.
type rules struct {
	// Hidden paths are absent in the draft, and ReadOnly ones are there. Both are relative to the folder.
	Hidden   []text `json:"hidden,omitempty"`
	ReadOnly []text `json:"read_only,omitempty"`
	// Globs are the absolute patterns of denials, which also cover what the agent makes.
	Globs []text `json:"globs,omitempty"`
	// Limit bounds the space of the agent's files, in bytes.
	Limit int64 `json:"limit"`
}

func (r rules) equal(other rules) bool {
	return slices.Equal(r.Hidden, other.Hidden) && slices.Equal(r.ReadOnly, other.ReadOnly) &&
		slices.Equal(r.Globs, other.Globs) && r.Limit == other.Limit
}

func (r rules) hiddenSet() map[string]bool {
	hidden := map[string]bool{}
	for _, path := range r.Hidden {
		hidden[string(path)] = true
	}
	return hidden
}

func isGitName(name string) bool { return git.Fold(name) == ".git" }

// pathSet answers for some relative paths, and for the folders that lead to them.
type pathSet struct{ paths, ways map[string]bool }

func newPathSet[S ~string](lists ...[]S) pathSet {
	s := pathSet{map[string]bool{}, map[string]bool{}}
	for _, path := range slices.Concat(lists...) {
		folded := git.Fold(string(path))
		s.paths[folded] = true
		for i, char := range folded {
			if char == '/' {
				s.ways[folded[:i]] = true
			}
		}
	}
	return s
}

// covers reports whether writing at path would write one of the set. So would a symlink on the way
// to one, which could lead to a file of any content.
func (s pathSet) covers(path string, isLink bool) bool {
	folded := git.Fold(path)
	return s.paths[folded] || isLink && s.ways[folded]
}

// denials tells which paths apply never writes. The caller does not look beneath one.
type denials struct {
	folder string
	paths  pathSet
	globs  []text
}

func (d *Draft) denials() denials {
	return denials{d.Folder, newPathSet(d.rules.Hidden, d.rules.ReadOnly), d.rules.Globs}
}

func (d denials) covers(path string, isLink bool) bool {
	absolute := d.folder + "/" + path
	return d.paths.covers(path, isLink) || slices.ContainsFunc(d.globs, func(glob text) bool {
		// As it is written too, since folding can change what a ? or a [^a] matches.
		return doublestar.MatchUnvalidated(string(glob), absolute) ||
			doublestar.MatchUnvalidated(git.Fold(string(glob)), git.Fold(absolute))
	})
}

// protection tells which paths the host may later execute or obey.
type protection struct {
	// names count at any depth. paths are where the host's own links and git settings lead.
	names, paths pathSet
	gitFolders   gitFolders
}

func (d *Draft) protection() (protection, error) {
	paths, err := mount.ProtectedIn(d.Folder)
	var relative []string
	for _, path := range paths {
		if fsutil.Beneath(path, d.Folder) {
			relative = append(relative, path[len(d.Folder)+1:])
		}
	}
	return protection{newPathSet(mount.ProtectedNames()), newPathSet(relative), newGitFolders(d.Folder)}, err
}

// covers is about path itself. The caller knows whether a folder above it is covered.
func (p protection) covers(path string, isLink bool) bool {
	names := strings.Split(path, "/")
	for count := 1; count <= min(2, len(names)); count++ {
		if p.names.covers(strings.Join(names[len(names)-count:], "/"), isLink) {
			return true
		}
	}
	return p.paths.covers(path, isLink) || p.gitFolders.covers(path)
}
