package ignore

import (
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/workspace/git"
)

// repository is one of the host's working trees.
type repository struct {
	// top is the working tree, and common the git folder that it shares with any linked worktrees.
	top, common string
	// tracked holds the index's paths, in order. It is large, so it is read only once a rule matches.
	tracked []string
	read    bool
}

func openRepository(top string) *repository {
	return &repository{top: top, common: git.CommonFolder(git.FolderOf(top))}
}

func (r *repository) tracks(absolute string) bool {
	if !r.read {
		r.read = true
		r.tracked, _ = git.Tracked(r.top) // git itself makes no use of a damaged index
		slices.Sort(r.tracked)
	}
	path := absolute[len(r.top)+1:]
	if _, found := slices.BinarySearch(r.tracked, path); found {
		return true
	}
	next, _ := slices.BinarySearch(r.tracked, path+"/")
	return next < len(r.tracked) && strings.HasPrefix(r.tracked[next], path+"/")
}
