package protected

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/workspace/git"
)

// isPlainSubmodule reports whether a .git file is one that git submodule update writes: it
// points into .git/modules, to a git folder that has nothing for the host's git to run.
func isPlainSubmodule(pointer string) bool {
	gitDir, err := filepath.EvalSymlinks(git.FolderOf(filepath.Dir(pointer)))
	if err != nil || !strings.Contains(gitDir, "/modules/") || !strings.Contains(gitDir, "/.git/") {
		return false
	}
	for _, name := range []string{"commondir", "config.worktree"} {
		if _, err := os.Lstat(gitDir + "/" + name); err == nil {
			return false
		}
	}
	config, err := git.ParseConfig(git.Text(gitDir + "/config"))
	if err != nil || git.OutsideFolder(filepath.Dir(pointer)) != gitDir {
		return false
	}
	// OutsideFolder has checked core.worktree.
	config, err = config.Apply([]git.Change{{Key: git.Key{Section: "core", Name: "worktree"}}})
	return err == nil && git.Harmless(config.Text) && onlySamples(gitDir+"/hooks")
}
