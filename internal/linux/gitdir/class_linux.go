package gitdir

import (
	"path"
	"slices"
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
	// unknown names are on no list here. Some tool on the host, or a later git, may obey them.
	unknown class = iota
	// refused names are those that git is known to obey.
	refused
	// data is what the host's git only reads as data: objects, refs, logs and messages.
	data
	// marked is a lock or a temporary file. The command can create it, but can change only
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
	// bisectPaths is the list of paths to which a bisection is limited. It stays empty, since an older
	// git bisect gives its text to the shell's eval. The bisection then searches all commits.
	bisectPaths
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
	case "bisect_names":
		return bisectPaths
	case "packed-refs", "packed-refs.lock", "packed-refs.new", "shallow", "shallow.lock", "description",
		"gc.pid", "gc.pid.lock", "gc.log", "gc.log.lock", "gitdir", "locked":
		return data
	}
	switch {
	case strings.HasPrefix(lower, "sharedindex."):
		return checked
	case matches(strings.TrimSuffix(name, ".lock"), stateFiles):
		return data
	case strings.Contains(lower, "config"), strings.Contains(lower, "commondir"):
		return unknown // likely the name that some tool on the host saves under
	case matches(name, sharedFolders), matches(name, temporaryFiles):
		return marked
	}
	return unknown
}

// These are lists of patterns for names at the top of a git folder.
const (
	// stateFiles hold the names of commits, and messages.
	stateFiles = "*_HEAD *MSG AUTO_MERGE MERGE_MODE MERGE_AUTOSTASH EDIT_DESCRIPTION BRANCH_DESCRIPTION " +
		"NOTES_MERGE_* BISECT_ANCESTORS_OK BISECT_EXPECTED_REV BISECT_FIRST_PARENT BISECT_LOG BISECT_RUN " +
		"BISECT_START BISECT_TERMS"
	// sharedFolders are those that git makes. What is in them has rules of its own.
	sharedFolders = "objects refs logs reftable lfs rr-cache lost-found info remotes branches worktrees modules " +
		"subtree-cache"
	// temporaryFiles are git's, then those of sed and of editors, then lint-staged's.
	temporaryFiles = "*.lock index.* sharedindex_?????? shallow_?????? t?????? rebased-patches " +
		"ADD_EDIT.patch addp-hunk-edit.diff REPLACE_EDITOBJ fast_import_crash_* " +
		"sed?????? .*.sw? *MSG~ lint-staged_unstaged.patch"
)

func matches(name, patterns string) bool {
	for pattern := range strings.FieldsSeq(patterns) {
		if found, _ := path.Match(pattern, name); found {
			return true
		}
	}
	return false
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
		// It also moves all that is in a temporary folder of objects up to here.
		if strings.Contains(rest, "alternates") {
			return refused
		}
		return data
	case "refs", "logs", "reftable", "lfs", "rr-cache", "lost-found", "subtree-cache", "notes_merge_worktree":
		return data
	case "info":
		return classifyInfo(rest)
	case "remotes", "branches", "worktrees", privateFolder:
		return refused // the first two are an old way to name a remote's URL
	}
	return unknown
}

func classifyInfo(name string) class {
	if strings.Contains(name, "attributes") {
		return refused // it picks filters and diff drivers, and no diff shows it
	}
	switch strings.TrimSuffix(name, ".lock") {
	case "exclude", "sparse-checkout", "refs":
		return data
	}
	if matches(name, "refs_?????? lefthook.checksum lefthook-unstaged*.patch") {
		return marked
	}
	return unknown
}

// hidesObeyedName reports whether a path in a submodule's git folder would be more than data to a git folder deeper
// down. A submodule may be named a/refs/heads/b, and then what looks like a branch b/config of a is its config.
func hidesObeyedName(name string) bool {
	_, below, _ := strings.Cut(git.Fold(name), "/")
	return slices.ContainsFunc(strings.Split(below, "/"), func(part string) bool {
		part = strings.TrimSuffix(part, ".lock")
		return git.IsObeyed(part) || isOperationState(part) ||
			matches(part, "index sharedindex.* merge_rr bisect_names alternates http-alternates attributes")
	})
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
