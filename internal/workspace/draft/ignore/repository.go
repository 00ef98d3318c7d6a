package ignore

import (
	"crypto/sha1"
	"crypto/sha256"
	"path/filepath"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/git"
)

// repository is one of the host's working trees.
type repository struct {
	// top is the working tree, gitDir its git folder, and common the one that its linked worktrees share.
	top, gitDir, common string
	// tracked holds the index's paths, in order. It is large, so it is read only once a rule matches.
	tracked []string
	read    bool
}

func openRepository(top string) *repository {
	r := &repository{top: top, gitDir: top + "/.git"}
	if target, isPointer := strings.CutPrefix(git.Text(r.gitDir), "gitdir: "); isPointer {
		r.gitDir = from(top, target)
	}
	r.common = from(r.gitDir, git.Text(r.gitDir+"/commondir"))
	return r
}

func from(folder, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(folder, path)
}

func (r *repository) tracks(absolute string) bool {
	if !r.read {
		r.readIndex()
	}
	path := absolute[len(r.top)+1:]
	if _, found := slices.BinarySearch(r.tracked, path); found {
		return true
	}
	next, _ := slices.BinarySearch(r.tracked, path+"/")
	return next < len(r.tracked) && strings.HasPrefix(r.tracked[next], path+"/")
}

func (r *repository) readIndex() {
	r.read = true
	hashSize := sha1.Size
	if strings.Contains(git.Text(r.common+"/config"), "objectformat = sha256") {
		hashSize = sha256.Size
	}
	// With core.splitIndex, most entries are in a second file.
	shared, _ := filepath.Glob(fsutil.EscapeGlob(r.gitDir) + "/sharedindex.*")
	for _, path := range append(shared, r.gitDir+"/index") {
		if index, err := git.Open(path); err == nil {
			// git itself makes no use of a damaged index.
			_ = git.ReadIndex(index, hashSize, func(entry git.Entry) { r.tracked = append(r.tracked, entry.Path) })
			index.Close()
		}
	}
	slices.Sort(r.tracked)
}
