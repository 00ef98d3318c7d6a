package mount

import (
	"strings"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/git"
)

// This file chooses the permissions of the folders that carrel makes up, so that programs fail where they would
// otherwise lose the user's work. The command has no capability that overrides them. They protect nothing of the host's.

// sealFoldersAboveWorkspaces marks the folders in the throw-away home or /tmp that only lead to a workspace. They look
// like the host's, so `mv src ../src.bak` would succeed, and the files would be gone at exit.
func (p *Policy) sealFoldersAboveWorkspaces(plan *Plan) {
	workdir := host{}.resolve(p.request.Workdir).path
	sealed := map[string]bool{}
	for _, step := range plan.Steps {
		// The root is read-only anyway, and a persistent home keeps what is moved there.
		if !step.IsFolder || step.CreateIn == "" || step.CreateIn == "/" || plan.InKeptHome(step) {
			continue
		}
		holdsWorkdir := fsutil.Within(workdir, step.Path)
		if step.Op != BindWrite && (step.Op != BindOverlay || !holdsWorkdir) {
			continue
		}
		for folder := parent(step.Path); folder != step.CreateIn; folder = parent(folder) {
			if isForTools(folder[len(step.CreateIn)+1:], holdsWorkdir) {
				break
			}
			sealed[folder] = true
		}
	}
	for i, step := range plan.Steps {
		plan.Steps[i].Sealed = step.Op == Folder && sealed[step.Path]
	}
}

// isForTools reports whether programs expect to make their own files in a folder, named from the home folder. A grant
// of ~/.cache/pip must leave ~/.cache writable. A working directory in ~/.codex/worktrees is a workspace all the same.
func isForTools(folder string, aboveWorkdir bool) bool {
	names := strings.Split(folder, "/")
	if !aboveWorkdir {
		return strings.HasPrefix(names[0], ".") || names[0] == "go" || names[0] == "Library"
	}
	if names[0] == ".local" {
		return len(names) <= 2
	}
	return len(names) == 1 && (strings.HasPrefix(folder, ".") || folder == "go" || folder == "Library")
}

// markOpaqueFolders marks the hidden folders in git's working trees. If such a folder could be searched, its tracked
// files would give ENOENT, and `git commit -a` would record them as deleted. git passes over a file that gives EACCES.
func markOpaqueFolders(plan *Plan) {
	h := host{}
	for i, step := range plan.Steps {
		if step.Op != Hide || !step.IsFolder || step.Origin == systemOrigin {
			continue
		}
		if next := i + 1; next < len(plan.Steps) && fsutil.Beneath(plan.Steps[next].Path, step.Path) {
			continue // it leads to a grant
		}
		for folder := range descent(parent(step.Path)) {
			if h.lstat(child(folder, git.PointerName)).err == nil {
				plan.Steps[i].Opaque = true
			}
		}
	}
}

// MaskMode returns the permissions of the folder that a Hide step mounts, in octal.
func (s Step) MaskMode() string {
	if s.Opaque {
		return "0000"
	}
	return "0111"
}

// SealedMode is the permissions of a Sealed folder.
const SealedMode = 0o555

// MaskDevice is mounted over a hidden file, with nodev, so that not even root can open it. It is not /dev/null,
// because inotify would report each write to that device as a change of the file. No write to /dev/full succeeds.
const MaskDevice = "/dev/full"
