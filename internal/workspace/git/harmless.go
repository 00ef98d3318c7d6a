package git

import (
	"slices"
	"strings"
)

// isLayout reports whether a key is one that git init writes to describe the repository and its file system.
func isLayout(key Key) bool {
	if key.Subsection != "" {
		return false
	}
	switch key.Section + "." + key.Name {
	case "core.repositoryformatversion", "core.filemode", "core.bare", "core.logallrefupdates", "core.ignorecase",
		"core.precomposeunicode", "core.symlinks", "extensions.objectformat", "extensions.refstorage":
		return true
	}
	return false
}

// Harmless reports whether a config file holds only what git init, clone and commit write. None of that
// names a program.
func Harmless(text string) bool {
	config, err := ParseConfig(text)
	if err != nil || len(text) > MaxConfigSize/2 {
		return false
	}
	return !slices.ContainsFunc(config.Settings, func(s Setting) bool {
		switch s.Section + "." + s.Name {
		case "remote.url", "remote.fetch", "branch.remote", "branch.merge", "user.name", "user.email":
			return strings.Contains(s.Value, "::") // TRANSPORT::ADDRESS runs a remote helper
		}
		return !isLayout(s.Key)
	})
}

// Upstreams returns those changes to a sandbox's config that the host's config may take too:
// the upstream of a branch. That must be on a remote that the host has already, because
// branch.NAME.remote may also be a URL, to which the host's next push would go.
func Upstreams(changes []Change, sandbox, host Config) []Change {
	var accepted []Change
	seen := map[string]bool{}
	for _, change := range changes {
		branch := change.Subsection
		if change.Section != "branch" || change.Name != "remote" && change.Name != "merge" || seen[branch] {
			continue
		}
		seen[branch] = true
		remote := Change{Key: Key{"branch", branch, "remote"}}
		merge := Change{Key: Key{"branch", branch, "merge"}}
		remote.Values = sandbox.Values(remote.Key)
		merge.Values = sandbox.Values(merge.Key)
		// git sets the remote first and the branch second, and removes them in that order too.
		if len(remote.Values) == 0 {
			merge.Values = nil
		}
		if isPlainName(branch) && all(remote.Values, host.hasRemote) && all(merge.Values, isBranchRef) {
			accepted = append(accepted, remote, merge)
		}
	}
	return accepted
}

// Layout returns those changes that a submodule needs on the host if the sandbox cloned it.
// isWorktree says whether a value of core.worktree may be taken.
func Layout(changes []Change, isWorktree func(path string) bool) []Change {
	return slices.DeleteFunc(slices.Clone(changes), func(change Change) bool {
		if change.Key == (Key{Section: "core", Name: "worktree"}) {
			return !all(change.Values, isWorktree)
		}
		isRefspec := change.Key == Key{"remote", "origin", "fetch"}
		return !isLayout(change.Key) && !isRefspec || !all(change.Values, isPlainName)
	})
}

// hasRemote takes "." for the repository itself, as git does.
func (c Config) hasRemote(name string) bool {
	return name == "." || len(c.Values(Key{"remote", name, "url"})) > 0
}

func isBranchRef(ref string) bool { return strings.HasPrefix(ref, "refs/") && isPlainName(ref) }

// isPlainName refuses what no ref can hold, and what a program could take for an option.
func isPlainName(name string) bool {
	isControlOrSpace := func(r rune) bool { return r <= ' ' || r == 0x7f }
	return name != "" && name[0] != '-' && !strings.ContainsFunc(name, isControlOrSpace)
}

func all(values []string, test func(string) bool) bool {
	return !slices.ContainsFunc(values, func(value string) bool { return !test(value) })
}
