package explain

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/carrel-sandbox/carrel/internal/event"
	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/policy"
	"github.com/carrel-sandbox/carrel/internal/workspace/git"
	"github.com/carrel-sandbox/carrel/mount"
)

// Refusal finds the rule behind a change that the mounts refused. It returns
// false if no rule is to blame, or if programs try that change and do without it.
func Refusal(p *policy.Policy, refusal event.Refusal) (Answer, bool) {
	answer := Answer{Verdict: mount.Verdict{Path: refusal.Path}}
	switch refusal.Cause {
	case event.GitFolder:
		answer.Why = "protected name " + git.PointerName + "; " + refusal.Why
		answer.Remedy = "make the change outside the sandbox, or " + addTo("filesystem.unprotect", git.PointerName)
		return answer, true
	case event.ThrownAway:
		answer.Why = fmt.Sprintf("the home folder is thrown away at exit, and %s would be lost with it", refusal.From)
		answer.Remedy = "move it within a folder of filesystem.write, or set home"
		return answer, true
	case event.HostSocket:
		return hostSocket(p, refusal.Path)
	case event.Pinned:
		return pinned(p, refusal.Path), true
	case event.OtherMount:
		// Of two reasons, this is the one that copying would not get around.
		target := Path(p, refusal.Path, true)
		if !target.Allowed && (!target.Private || isSealed(p.Plan, filepath.Dir(target.Path))) {
			return target, true
		}
		answer.Why = fmt.Sprintf("%s is on another mount, so it cannot be renamed or linked there", refusal.From)
		answer.Remedy = "copy the file, or put one folder that holds both paths in filesystem.write"
		return answer, true
	}
	if isPythonCache(refusal.Path) {
		return answer, false
	}
	answer = Path(p, refusal.Path, true)
	isGitFolder := func(folder mount.GitFolder) bool { return folder.Path == refusal.Path }
	if answer.Allowed && slices.ContainsFunc(p.Files.GitFolders(), isGitFolder) {
		return pinned(p, refusal.Path), true
	}
	return answer, !answer.Allowed
}

// pinned explains why a path cannot be renamed or removed.
func pinned(p *policy.Policy, path string) Answer {
	answer := Answer{Verdict: mount.Verdict{Path: path}}
	for _, step := range p.Plan.Steps {
		if step.Path == path && step.Origin.Key != "" {
			answer.Why = step.Origin.String() + "; it is a mount point, which cannot be renamed or removed"
			answer.Remedy = addTo("filesystem.write", filepath.Dir(path))
			return answer
		}
	}
	for _, guard := range p.Plan.Guards {
		if fsutil.Within(guard.Path, path) {
			answer.Why = fmt.Sprintf("%s; a folder that leads to %s cannot be renamed or removed", guard.Origin,
				guard.Path)
			answer.Remedy = Path(p, guard.Path, true).Remedy
			return answer
		}
	}
	answer.Why = "it is a mount point, or leads to one, and cannot be renamed or removed"
	return answer
}
