package protected

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/git"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/profiles"
)

// repository follows the index of a repository at the top of a write grant.
type repository struct {
	top, git string
	// readOnly are the protected paths that exist and cannot be written.
	readOnly []mount.Protected
	// index is the one from the start, or nil. git replaces it by rename, so it is
	// read only if that happens, and a large one costs the start nothing.
	index      *os.File
	indexStamp string
	// known maps the gitlinks and the protected files of the last index to their entries.
	known map[string]git.Entry
}

func findRepositories(protected []mount.Protected, enforced bool) []*repository {
	var found []*repository
	byTop := map[string]*repository{}
	for _, p := range protected {
		r := byTop[p.Grant]
		if r == nil {
			r = &repository{top: p.Grant, git: git.FolderOf(p.Grant)}
			r.index, _ = git.Open(r.git + "/index")
			r.indexStamp = stamp(r.git + "/index")
			byTop[p.Grant] = r
			found = append(found, r)
		}
		if enforced && !p.Absent {
			r.readOnly = append(r.readOnly, p)
		}
	}
	return found
}

// look reports what a new index shows: new gitlinks, and protected files that git could not update.
func (r *repository) look(w *Watch) {
	now := stamp(r.git + "/index")
	if now == r.indexStamp {
		return
	}
	r.indexStamp = now
	if r.known == nil {
		r.known = r.read(r.index)
	}
	index, err := git.Open(r.git + "/index")
	if err != nil {
		return
	}
	defer index.Close()
	before := r.known
	r.known = r.read(index)

	for path, entry := range r.known {
		if entry.Gitlink && !before[path].Gitlink {
			r.reportGitlink(w, path)
		}
	}
	for path, entry := range before {
		p, isReadOnly := r.protectedAt(path)
		object := r.known[path].Object
		// The index may only have caught up with an edit of the user's. Then the file is the new object.
		if isReadOnly && !entry.Gitlink && entry.Object != object && !git.IsObject(path, object) {
			text := fmt.Sprintf("git could not update %s, which is protected; "+
				"to lift that, add %q to filesystem.unprotect", path, p.Name)
			w.report(Finding{path, p.Origin.String(), text})
		}
	}
}

func (r *repository) reportGitlink(w *Watch, path string) {
	nested := mount.Protected{Path: path + "/.git", Grant: r.top, Origin: profiles.Origin{Key: "a new gitlink"}}
	if _, isReadOnly := r.protectedAt(nested.Path); isReadOnly {
		return
	}
	_, err := os.Lstat(nested.Path)
	exists := err == nil
	const what = "belongs to a repository that was added to the index, and the host's git may obey its settings"
	w.found(nested, what, w.quarantine && exists)
}

func (r *repository) read(index *os.File) map[string]git.Entry {
	const maxKnown = 10_000
	known := map[string]git.Entry{}
	if index == nil {
		return known
	}
	tracked := slices.DeleteFunc(slices.Clone(r.readOnly),
		func(p mount.Protected) bool { return fsutil.Within(p.Path, r.git) })
	// What comes before any damage is all that git would read too.
	_ = git.Entries(index, r.git, func(entry git.Entry) {
		if len(tracked) == 0 && !entry.Gitlink || len(known) == maxKnown {
			return
		}
		path := filepath.Join(r.top, entry.Path)
		holdsPath := func(p mount.Protected) bool { return fsutil.Within(path, p.Path) }
		if entry.Gitlink || slices.ContainsFunc(tracked, holdsPath) {
			known[path] = entry
		}
	})
	return known
}

func (r *repository) protectedAt(path string) (mount.Protected, bool) {
	for _, p := range r.readOnly {
		if fsutil.Within(path, p.Path) {
			return p, true
		}
	}
	return mount.Protected{}, false
}
