package protected

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/workspace/git"
)

// isPlainSubmodule reports whether a .git file is one that git submodule update writes: it points into
// .git/modules, to a git folder that has nothing for the host's git to run. git may be halfway through.
func isPlainSubmodule(pointer string) bool {
	if info, err := os.Lstat(pointer); err == nil && info.Mode().IsRegular() && info.Size() == 0 {
		return true
	}
	worktree := filepath.Dir(pointer)
	gitDir, err := filepath.EvalSymlinks(git.FolderOf(worktree))
	if errors.Is(err, fs.ErrNotExist) {
		// git writes the pointer first.
		gitDir = filepath.Clean(git.FolderOf(worktree))
		err = nil
	}
	if err != nil || !strings.Contains(gitDir, "/modules/") || !strings.Contains(gitDir, "/.git/") {
		return false
	}
	has := func(name string) bool {
		_, err := os.Lstat(gitDir + "/" + name)
		return !errors.Is(err, fs.ErrNotExist)
	}
	if has("commondir") || has("config.worktree") || has("hooks") && !onlySamples(gitDir+"/hooks") {
		return false
	}

	config, err := git.ParseConfig(git.Text(gitDir + "/config"))
	coreWorktree := git.Key{Section: "core", Name: "worktree"}
	if err != nil || len(config.Values(coreWorktree)) > 0 && git.OutsideFolder(worktree) != gitDir {
		return false
	}
	config, err = config.Apply([]git.Change{{Key: coreWorktree}})
	return err == nil && git.Harmless(config.Text)
}
