package explain

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/policy"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/profiles"
)

// Access is a use of a path that the command is about to make.
type Access struct {
	// Act is "look", "read", "execute", "create", "write" or "remove". To create leaves a path that exists alone.
	Act string
	// Path is absolute, but not canonical.
	Path string
	// Root, if set, is where the supervisor can see the command's own file tree.
	Root string
}

func (a Access) writes() bool { return a.Act == "create" || a.Act == "write" || a.Act == "remove" }

// Refused reports whether an access fails because of the policy. It leaves out what would fail on the host too,
// which keeps a trace short and true.
func Refused(p *policy.Policy, access Access) (Answer, bool) {
	answer := Path(p, access.Path, access.writes())
	if access.Act == "remove" && answer.Protected == "" {
		// To remove a name is to write its folder.
		folder := Path(p, filepath.Dir(filepath.Clean(access.Path)), true)
		if !folder.Allowed && !folder.Private {
			answer.Allowed = false
			answer.Unlisted = folder.Unlisted
			answer.Why = folder.Why
			answer.Remedy = folder.Remedy
		}
	}
	hasNoCause := answer.Remedy == "" && answer.Rule == profiles.Origin{}
	if answer.Allowed || hasNoCause || isRoutine(p, answer.Path) || access.writes() && isPythonCache(answer.Path) {
		return answer, false
	}
	return answer, worksOnHost(access, answer.Path) && !worksInside(p.Plan, access, answer)
}

func worksOnHost(access Access, canonical string) bool {
	switch {
	case !access.writes():
		return exists(canonical) && exists(access.Path)
	case access.Act == "create" && exists(canonical):
		return false
	}
	return exists(filepath.Dir(canonical))
}

// worksInside is true of what the command made in a private folder, and of a look at a folder that leads to a grant.
func worksInside(plan *mount.Plan, access Access, answer Answer) bool {
	needed := answer.Path
	if access.writes() {
		needed = filepath.Dir(needed)
		if isSealed(plan, needed) {
			return false
		}
	}
	if answer.Private && access.Root != "" && exists(access.Root+needed) {
		return true
	}
	return !access.writes() && slices.ContainsFunc(plan.Steps, func(s mount.Step) bool {
		return s.Path == answer.Path && s.IsFolder && s.Op != mount.Hide
	})
}

// isPythonCache is true of where Python tries to cache each module that it imports. It does without.
func isPythonCache(path string) bool { return strings.Contains(path, "/__pycache__") }

// isRoutine is true of what programs look at on every start, and do without.
func isRoutine(p *policy.Policy, path string) bool {
	if p.HasGitSettings && (path == p.Home+"/.gitconfig" || path == p.Home+"/.config/git/config") {
		return true
	}
	return path == "/" || strings.HasPrefix(path, "/sys/fs/cgroup") || strings.HasPrefix(path, "/sys/kernel/mm")
}
