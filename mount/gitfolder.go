package mount

import (
	"slices"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/git"
)

// GitFolder is the git folder of a repository, or of a submodule, in a write grant.
type GitFolder struct {
	Path string
	// Strict means that the command gets no settings or hooks of its own, as under protect_depth.
	Strict bool
	// Lifted means that filesystem.unprotect lifts one of git's names.
	Lifted bool
}

// GitFolders returns every git folder that the policy found at its start.
func (p *Policy) GitFolders() []GitFolder { return p.gitFolders }

// GeneratedHooks returns the protected folders that a hooks manager rewrites each time it is installed.
func (p *Policy) GeneratedHooks() []string { return p.generatedHooks }

// SealableGitFolders returns the outermost git folders that should be protected by name. That
// leaves out those in which the profile lets the command write what the host's git obeys.
func (p *Policy) SealableGitFolders() []GitFolder {
	var sealable []GitFolder
	for _, candidate := range p.gitFolders {
		isInner := slices.ContainsFunc(p.gitFolders, func(outer GitFolder) bool {
			return fsutil.Beneath(candidate.Path, outer.Path)
		})
		isWritable := p.accessAt(candidate.Path).write
		if isWritable && !isInner && !candidate.Lifted && !p.hasWriteGrantBeneath(candidate.Path) {
			sealable = append(sealable, candidate)
		}
	}
	return sealable
}

// hasWriteGrantBeneath looks for a grant that needs a mount of its own, or that lifts a protected name.
func (p *Policy) hasWriteGrantBeneath(gitDir string) bool {
	for path, n := range p.nodes {
		if !fsutil.Beneath(path, gitDir) {
			continue
		}
		liftsName := n.write != nil && n.denyWrite == nil && git.IsObeyed(path[len(gitDir)+1:])
		if n.overlay != nil || liftsName || n.write != nil && !p.accessAt(parent(path)).write {
			return true
		}
	}
	return false
}

// Seal returns a plan in which each of some git folders is one read-only mount, in place of the mounts on
// single names in it. A mount on a file falls off when the host replaces the file, and cannot cover a name that
// is absent. The backend must then make the permitted writes in those folders on the command's behalf.
func (p *Plan) Seal(folders []GitFolder) *Plan {
	sealed := *p
	sealed.Steps = slices.Clone(p.Steps)
	sealed.Guards = slices.Clone(p.Guards)
	for _, gitFolder := range folders {
		sealed.seal(gitFolder.Path)
	}
	return &sealed
}

func (p *Plan) seal(gitDir string) {
	origin := protectedOrigin(git.PointerName)
	p.Steps = slices.DeleteFunc(p.Steps, func(step Step) bool {
		return step.Op == ReadOnly && fsutil.Beneath(step.Path, gitDir)
	})
	p.Guards = slices.DeleteFunc(p.Guards, func(guard Guard) bool {
		return guard.Op == ReadOnly && fsutil.Beneath(guard.Path, gitDir)
	})

	at, hasStep := slices.BinarySearchFunc(p.Steps, gitDir, func(step Step, path string) int {
		return treeOrder(step.Path, path)
	})
	if hasStep {
		// The folder is a grant of its own.
		p.Steps[at].Op = BindRead
		p.Steps[at].Pinned = nil
		return
	}
	p.Steps = slices.Insert(p.Steps, at, Step{Op: ReadOnly, Path: gitDir, IsFolder: true, Origin: origin})
	for i := at - 1; i >= 0; i-- {
		grant := &p.Steps[i]
		if grant.Op == BindWrite && fsutil.Beneath(gitDir, grant.Path) {
			grant.Pinned = pinsAround(grant, gitDir)
			p.Guards = append(p.Guards,
				Guard{Op: ReadOnly, Path: gitDir, Grant: grant.Path, Protected: true, Origin: origin})
			return
		}
	}
}

// pinsAround returns a grant's pins with those that lead to a git folder, and
// without those in it. A mount point cannot be renamed, nor can anything read-only.
func pinsAround(grant *Step, gitDir string) []string {
	pinned := slices.DeleteFunc(slices.Clone(grant.Pinned),
		func(path string) bool { return fsutil.Within(path, gitDir) })
	for path := parent(gitDir); fsutil.Beneath(path, grant.Path); path = parent(path) {
		pinned = append(pinned, path)
	}
	slices.SortFunc(pinned, contentsFirst)
	return slices.Compact(pinned)
}
