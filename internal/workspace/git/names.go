package git

import (
	"strings"
	"unicode"
)

// The protected names of git's. Each also covers the same name in submodules and worktrees.
const (
	PointerName   = ".git"
	HooksName     = ".git/hooks"
	ConfigName    = ".git/config"
	CommonDirName = ".git/commondir"
	WorktreesName = ".git/worktrees"
)

// ModulesName is the file that lists a working tree's submodules.
const ModulesName = ".gitmodules"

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

// Fold maps together the names that some file system takes for the same: macOS ignores case and
// ligatures, and HFS+ also some invisible characters.
func Fold(path string) string {
	return strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Cf, r) {
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, strings.ReplaceAll(path, "\ufb01", "fi"))
}
