package draft

import (
	"path"

	"github.com/carrel-sandbox/carrel/internal/workspace/draft/tree"
	"github.com/carrel-sandbox/carrel/internal/workspace/git"
)

// A git folder need not be called .git. git takes any folder for one that has a valid HEAD and objects, or a commondir
// that leads to some, and obeys its config when it runs in or beneath it. So whatever would make or change such a
// folder is a protected name.

// gitFolders knows the host's folders that have a valid HEAD.
type gitFolders struct {
	top string
	// hasHead remembers the answer for each folder, by its path relative to top.
	hasHead map[string]bool
}

func newGitFolders(top string) gitFolders { return gitFolders{top, map[string]bool{}} }

// covers reports whether a path is at the top of a git folder of the host's, or would complete one.
func (g gitFolders) covers(relative string) bool {
	parent := tree.Parent(relative)
	folder := path.Join(g.top, parent)
	if _, known := g.hasHead[parent]; !known {
		g.hasHead[parent] = git.IsHead(folder + "/HEAD")
	}
	if !g.hasHead[parent] {
		return false
	}
	name := git.Fold(path.Base(relative))
	return name == "objects" || name == "commondir" || exists(folder+"/objects") || exists(folder+"/commondir")
}

// isHead reports whether an item would be a valid HEAD on the host.
func (r *Review) isHead(it *item) bool {
	switch {
	case git.Fold(path.Base(it.path)) != "head":
		return false
	case it.result.Kind == tree.Link:
		return git.IsValidHeadLink(it.target)
	}
	return it.result.Kind == tree.File && git.IsHead(r.pathOfCopy(it.content))
}
