package protected

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/git"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/profiles"
)

// repository follows the index of one at the top of a write grant.
type repository struct {
	top, git string
	// held are the protected paths that exist and are read-only.
	held []mount.Protected
	// index is the one from the start, or nil. git replaces it by rename, so it is
	// read only if that happens, and a large one costs the start nothing.
	index      *os.File
	indexStamp string
	gitStamp   string
	// known holds the gitlinks and the protected files of the last index.
	known map[string]string
}

func findRepositories(protected []mount.Protected, held bool) []*repository {
	var found []*repository
	for _, p := range protected {
		if len(found) == 0 || found[len(found)-1].top != p.Grant {
			r := &repository{top: p.Grant, git: filepath.Join(p.Grant, ".git")}
			if target, isPointer := strings.CutPrefix(git.Text(r.git), "gitdir: "); isPointer {
				if r.git = target; !filepath.IsAbs(target) {
					r.git = filepath.Join(r.top, target)
				}
			}
			r.index, _ = git.Open(r.git + "/index")
			r.indexStamp, r.gitStamp = stamp(r.git+"/index"), stamp(r.git)
			found = append(found, r)
		}
		if r := found[len(found)-1]; held && !p.Absent {
			r.held = append(r.held, p)
		}
	}
	return found
}

func (r *repository) look(w *Watch) {
	now := stamp(r.git + "/index")
	if now == r.indexStamp {
		return
	}
	if r.indexStamp = now; r.known == nil {
		r.known = r.read(r.index)
	}
	index, err := git.Open(r.git + "/index")
	if err != nil {
		return
	}
	defer index.Close()
	before := r.known
	r.known = r.read(index)
	for path, object := range r.known {
		if _, was := before[path]; object == gitlink && !was && !r.isHeld(path+"/.git") {
			nested := mount.Protected{Path: path + "/.git", Grant: r.top, Origin: profiles.Origin{Key: "a new gitlink"}}
			_, missing := os.Lstat(nested.Path)
			w.found(nested, "belongs to a repository that was added to the index, and the host's git status obeys its settings", w.quarantine && missing == nil)
		}
	}
	for path, object := range before {
		// The index may only have caught up with an edit of the user's. Then the file is the new object.
		if p, isHeld := r.holder(path); isHeld && object != gitlink && object != r.known[path] && !git.IsObject(path, r.known[path]) {
			w.report(Finding{path, p.Origin.String(), fmt.Sprintf("git could not update %s, which is protected; to lift that, add %q to filesystem.unprotect", path, p.Name)})
		}
	}
}

const gitlink = "gitlink"

func (r *repository) read(index *os.File) map[string]string {
	const maxKnown = 10_000
	known := map[string]string{}
	if index == nil {
		return known
	}
	hashSize := 20
	if slices.Contains(git.Settings(git.Text(r.git+"/config")), git.Setting{Key: "extensions.objectformat", Value: "sha256"}) {
		hashSize = 32
	}
	// What comes before any damage is all that git would read too.
	_ = git.ReadIndex(index, hashSize, func(e git.Entry) {
		if path := r.top + "/" + e.Path; len(known) < maxKnown && e.Gitlink {
			known[path] = gitlink
		} else if len(known) < maxKnown && r.isHeld(path) {
			known[path] = e.Object
		}
	})
	return known
}

func (r *repository) holder(path string) (mount.Protected, bool) {
	for _, p := range r.held {
		if fsutil.Within(path, p.Path) {
			return p, true
		}
	}
	return mount.Protected{}, false
}

func (r *repository) isHeld(path string) bool {
	_, held := r.holder(path)
	return held
}

// ConfigsInTheWay returns each protected git config that git may have tried to
// write: git made a lock file beside it, and not for the index.
func (w *Watch) ConfigsInTheWay() (paths []string) {
	for _, r := range w.repositories {
		if config := r.git + "/config"; r.isHeld(config) && r.known == nil && stamp(r.git) != r.gitStamp {
			paths = append(paths, config)
		}
	}
	return paths
}
