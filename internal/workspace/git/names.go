package git

import (
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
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

// Fold maps together the names that some file system takes for the same: macOS ignores case, ligatures and
// whether an accent is a character of its own, and HFS+ also some invisible characters. The result is composed, so that
// an accented letter is one character to a glob.
func Fold(path string) string {
	var folded strings.Builder
	folded.Grow(len(path))
	for _, r := range norm.NFD.String(path) {
		if letters := spelledOut(r); letters != "" {
			folded.WriteString(letters)
		} else if !unicode.Is(unicode.Cf, r) {
			folded.WriteRune(unicode.ToLower(unicode.ToUpper(r)))
		}
	}
	return norm.NFC.String(folded.String())
}

// spelledOut knows every character that Unicode's case folding turns into several ASCII letters.
func spelledOut(r rune) string {
	switch r {
	case '\u00df', '\u1e9e':
		return "ss"
	case '\ufb00':
		return "ff"
	case '\ufb01':
		return "fi"
	case '\ufb02':
		return "fl"
	case '\ufb03':
		return "ffi"
	case '\ufb04':
		return "ffl"
	case '\ufb05', '\ufb06':
		return "st"
	}
	return ""
}
