package gitdir

import (
	"strings"
	"unicode/utf8"

	"github.com/carrel-sandbox/carrel/internal/workspace/git"
)

// folderKind says whose git folder a name lies in.
type folderKind int

const (
	repositoryFolder folderKind = iota
	submoduleFolder
	worktreeFolder
)

// class is the rule for a name in a git folder.
type class int

const (
	// refused names cannot be written at all.
	refused class = iota
	// data is what the host's git only reads as data: objects, refs, logs and messages.
	data
	// marked is any other name, such as a lock. The command can create it, but can change only
	// a file that a sandbox created. The host's own may be about to become its config or its index.
	marked
	// checked files are replaced only by a copy that the supervisor has read and accepted.
	checked
	// config and configLock give the command settings of its own.
	config
	configLock
	// private is a folder of which the command has a copy of its own, or something in one.
	private
	// commonDir is the file by which a new worktree finds its repository. The supervisor writes it.
	commonDir
)

// privateFolder is where the private copies are kept, in the repository's git folder.
const privateFolder = "carrel"

// classify returns the rule for a path that is relative to a git folder.
func classify(kind folderKind, name string) class {
	// Some file systems ignore case.
	lower := strings.ToLower(name)
	first, rest, _ := strings.Cut(lower, "/")
	switch {
	case !strings.HasPrefix(name, first) &&
		(git.IsObeyed(strings.TrimSuffix(first, ".lock")) || isOperationState(first)):
		return refused
	case first == "hooks" && kind != worktreeFolder, isOperationState(first):
		return private
	case strings.Contains("/"+lower+"/", "/.git/"):
		return refused // git prefers PATH/.git to PATH
	case first == "refs" && isRef(rest), first == "logs" && strings.HasPrefix(rest, "refs/"):
		return data
	case !isASCII(name):
		return refused // it may fold to one of git's names
	case rest == "":
		return classifyTop(kind, name, lower)
	case git.IsObeyed(lower):
		return refused
	}
	return classifyBelow(first, rest)
}

func classifyTop(kind folderKind, name, lower string) class {
	switch lower {
	case "config", "config.lock", "config.worktree", "config.worktree.lock":
		return classifyConfig(kind, lower)
	case "commondir":
		if kind == worktreeFolder {
			return commonDir
		}
		return refused
	case "hooks", privateFolder:
		return refused
	case "head":
		// Only a repository's own folder is found by a search, which an invalid HEAD would lead elsewhere.
		if kind == repositoryFolder {
			return checked
		}
		return data
	case "index", "merge_rr":
		return checked
	case "head.lock", "index.lock", "merge_rr.lock":
		return marked
	case "packed-refs", "packed-refs.lock", "packed-refs.new", "shallow", "shallow.lock", "description",
		"gc.pid", "gc.pid.lock", "gc.log", "gc.log.lock", "gitdir", "locked":
		return data
	}
	switch {
	case strings.HasPrefix(lower, "sharedindex."):
		return checked
	case strings.Contains(lower, "config"), strings.Contains(lower, "commondir"):
		return refused // likely the name that some tool on the host saves under
	case isUpperCase(strings.TrimSuffix(name, ".lock")):
		return data // ORIG_HEAD, FETCH_HEAD, COMMIT_EDITMSG and the like
	}
	return marked
}

func classifyConfig(kind folderKind, name string) class {
	file, isLock := strings.CutSuffix(name, ".lock")
	switch {
	case kind == worktreeFolder && file == "config":
		return refused
	case isLock:
		return configLock
	}
	return config
}

func classifyBelow(first, rest string) class {
	switch first {
	case "objects":
		// The host's git runs git in an alternate, under that repository's settings.
		if strings.HasPrefix(rest, "info/") && strings.Contains(rest, "alternates") {
			return refused
		}
		return data
	case "refs", "logs", "reftable", "lfs", "rr-cache", "lost-found":
		return data
	case "info":
		return classifyInfo(rest)
	case "remotes", "branches", "worktrees", privateFolder:
		return refused // the first two are an old way to name a remote's URL
	}
	return marked
}

func classifyInfo(name string) class {
	if strings.Contains(name, "attributes") {
		return refused // it picks filters and diff drivers, and no diff shows it
	}
	switch strings.TrimSuffix(name, ".lock") {
	case "exclude", "sparse-checkout", "refs":
		return data
	}
	return marked
}

// isOperationState is true of the folders in which git keeps a rebase, an am or a cherry-pick that is
// under way. They hold commands to run, and the names of merge programs.
func isOperationState(name string) bool {
	return name == "rebase-merge" || name == "rebase-apply" || name == "sequencer"
}

// isRef is true beneath a folder of refs/, where any name is some branch's or tag's.
func isRef(belowRefs string) bool {
	namespace, _, isBeneath := strings.Cut(belowRefs, "/")
	return isBeneath && namespace != "hooks"
}

// endsSubmoduleName is true of the names that git uses in a git folder. A submodule's
// name may have slashes, so its git folder is taken to end before the first of these.
func endsSubmoduleName(name string) bool {
	lower := strings.ToLower(name)
	switch lower {
	case "objects", "refs", "logs", "reftable", "lfs", "rr-cache", "info", "remotes", "branches", "worktrees",
		"modules":
		return true
	}
	return git.IsObeyed(lower) || isOperationState(lower) || lower == ".git"
}

// belongsToWorktree is true of the names in a repository's git folder that only its main worktree uses.
func belongsToWorktree(name string) bool {
	lower := strings.ToLower(name)
	first, _, _ := strings.Cut(lower, "/")
	stem, _, _ := strings.Cut(lower, ".")
	switch stem {
	case "head", "index", "sharedindex", "logs/head", "info/sparse-checkout":
		return true
	}
	return isOperationState(first) || isUpperCase(name) || strings.HasPrefix(lower, "config.worktree")
}

func isUpperCase(name string) bool {
	return name != "" && strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_") == ""
}

func isASCII(name string) bool {
	return !strings.ContainsFunc(name, func(r rune) bool { return r >= utf8.RuneSelf })
}
