package sandbox

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/policy"
	"github.com/carrel-sandbox/carrel/internal/workspace/git"
	"github.com/carrel-sandbox/carrel/mount"
)

// sealGitFolders has a backend protect the git folders by name, if it can on this host.
func sealGitFolders(b *backend.Backend, p *policy.Policy, spec *backend.Spec) gitFolders {
	folders := p.Files.SealableGitFolders()
	if len(folders) == 0 {
		return gitFolders{}
	}
	err := fmt.Errorf("the %s backend has no mounts", b.Name)
	if b.Can.TrapWrites != nil {
		err = b.Can.TrapWrites()
	}
	if err != nil {
		var warnings []string
		for _, folder := range folders {
			warnings = append(warnings, notSealed(folder.Path, err.Error()))
		}
		return gitFolders{warnings: warnings}
	}
	spec.Plan = spec.Plan.Seal(folders)
	spec.GitFolders = folders
	spec.GitOwner = gitOwner(p)
	return gitFolders{sealed: folders}
}

func notSealed(gitDir, why string) string {
	return fmt.Sprintf("%s is not fully protected, because %s; the command may make your git run a program, "+
		"and a change to its settings or hooks is only reported", gitDir, why)
}

// notSealedInGrant has a warning for each git folder among the protected paths of a live grant.
func notSealedInGrant(added []mount.Protected) (warnings []string) {
	for _, protected := range added {
		if isGitConfig(protected) {
			warnings = append(warnings, notSealed(filepath.Dir(protected.Path), "it was granted after the start"))
		}
	}
	return warnings
}

func isGitConfig(p mount.Protected) bool {
	return p.Name == git.ConfigName && !p.Absent && filepath.Base(p.Path) == "config"
}

// gitOwner names the agent whose own git settings and hooks a run gets. Agents
// that have no name differ by their working tree, and must not run each other's hooks.
func gitOwner(p *policy.Policy) string {
	sum := sha256.Sum256([]byte(p.Name + "\x00" + p.Files.WriteGrantOf(p.Workdir)))
	return hex.EncodeToString(sum[:8])
}

// gitFolders is how a sandbox's git folders are protected.
type gitFolders struct {
	sealed []mount.GitFolder
	// warnings has a line for each that could not be sealed.
	warnings []string
}

// isSealed reports whether a canonical path lies in a sealed git folder.
func (g gitFolders) isSealed(canonical string) bool {
	return slices.ContainsFunc(g.sealed, func(folder mount.GitFolder) bool {
		return fsutil.Beneath(canonical, folder.Path)
	})
}

// unsealed returns the protected paths that still need watching. In a sealed folder, only the host changes them.
func (g gitFolders) unsealed(paths []mount.Protected) []mount.Protected {
	return slices.DeleteFunc(slices.Clone(paths), func(p mount.Protected) bool { return g.isSealed(p.Path) })
}
