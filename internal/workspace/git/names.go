package git

import "strings"

// The protected names of git's. Each also covers the same name in submodules and worktrees.
const (
	PointerName   = ".git"
	HooksName     = ".git/hooks"
	ConfigName    = ".git/config"
	CommonDirName = ".git/commondir"
	WorktreesName = ".git/worktrees"
)

// IsObeyed reports whether a path in a git folder is, or lies in, something that tells git what to run.
func IsObeyed(relative string) bool {
	for name := range strings.SplitSeq(strings.ToLower(relative), "/") {
		switch name {
		case "config", "config.worktree", "commondir", "hooks":
			return true
		}
	}
	return false
}
