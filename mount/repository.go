package mount

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/git"
)

// maxGitFolders bounds the search for submodules and worktrees.
const maxGitFolders = 2000

// protectRepository protects what the host's git obeys when it runs in a folder.
func (p *protector) protectRepository(top string) {
	dotGit := child(top, git.PointerName)
	kind := p.host.lstat(dotGit).kind
	if kind != folder {
		p.protect(dotGit, git.PointerName)
	}
	switch kind {
	case absent:
		// These are reported if git init makes them.
		p.protectNames(dotGit)
		if p.isGitFolder(top) {
			p.protectGitFolder(top, "")
		}
		return
	case folder:
		p.protectGitFolder(dotGit, top)
	default:
		p.protectPointedAt(top)
	}
	// The host's git status enters each submodule, and obeys its .git.
	for _, name := range git.Submodules(top) {
		submodule := p.host.resolve(child(top, name)).path
		if fsutil.Beneath(submodule, top) && p.countVisit() {
			p.protectRepository(submodule)
		}
	}
}

// protectPointedAt follows a .git that is a file or a symlink.
func (p *protector) protectPointedAt(top string) {
	gitDir := p.host.resolve(git.FolderOf(top)).path
	// The agent may have written the pointer, and must not get any folder mounted read-only by it.
	if gitDir != top && p.agentWrites(gitDir) && p.isGitFolder(gitDir) {
		p.protectGitFolder(gitDir, top)
	} else {
		p.protectSources(gitDir, []string{top})
	}
	// A linked worktree's repository may lie deeper in a grant than its top.
	common := p.host.resolve(git.CommonFolder(gitDir)).path
	if common != gitDir && path.Base(common) == git.PointerName && p.agentWrites(parent(common)) &&
		p.isGitFolder(common) {
		p.protectGitFolder(common, parent(common))
	}
}

// protectRepositoryAround covers the working directory's repository, if that lies deeper in a grant than its top.
func (p *protector) protectRepositoryAround(workdir string) {
	for top := workdir; !p.writable[top] && p.agentWrites(top); top = parent(top) {
		if p.host.lstat(child(top, git.PointerName)).kind != absent {
			p.grant = p.grantAbove(top)
			p.protectRepository(top)
			return
		}
	}
}

// protectRepositoryAbove covers a grant that is a part of a working tree, and may hold its hooks.
func (p *protector) protectRepositoryAbove(grant string) {
	for top := grant; top != "/"; {
		top = parent(top)
		if p.host.lstat(child(top, git.PointerName)).kind != absent {
			p.protectSources(git.FolderOf(top), []string{top})
			return
		}
	}
}

func (p *protector) isGitFolder(path string) bool {
	return p.host.lstat(child(path, "HEAD")).kind == regular && p.host.resolve(child(path, "objects")).kind == folder
}

func (p *protector) protectNames(gitDir string) {
	p.protect(gitDir+"/hooks", git.HooksName)
	p.protect(gitDir+"/config", git.ConfigName)
	p.protect(gitDir+"/config.worktree", git.ConfigName)
	p.protect(gitDir+"/commondir", git.CommonDirName)
}

// protectGitFolder takes "" for the worktree of a bare repository, or of a git folder that is granted alone.
func (p *protector) protectGitFolder(gitDir, worktree string) {
	if slices.ContainsFunc(p.gitFolders, func(known GitFolder) bool { return known.Path == gitDir }) {
		return
	}
	if p.isGitFolder(gitDir) {
		p.gitFolders = append(slices.Clip(p.gitFolders),
			GitFolder{Path: gitDir, Strict: p.firm, Lifted: p.isAnyGitNameLifted()})
	}
	p.protectNames(gitDir)

	worktrees := []string{worktree}
	if worktree == "" {
		// Any write grant may be one of its worktrees.
		worktrees = slices.Sorted(maps.Keys(p.writable))
	}
	p.protectSources(gitDir, worktrees)
	p.eachFolder(gitDir+"/worktrees", p.protectWorktree)
	p.eachFolder(gitDir+"/modules", p.protectModules)
}

func (p *protector) isAnyGitNameLifted() bool {
	return slices.ContainsFunc([]string{git.ConfigName, git.HooksName, git.CommonDirName, git.WorktreesName},
		p.isLifted)
}

// protectSources protects the files that a git folder's settings include, and the hooks that they name.
func (p *protector) protectSources(gitDir string, worktrees []string) {
	common := git.CommonFolder(gitDir)
	sources := p.user.ReadSources(append(p.user.ConfigFiles(), common+"/config", gitDir+"/config.worktree")...)
	for _, included := range sources.Included {
		p.protect(included, git.ConfigName)
	}
	if len(sources.Worktrees) > 0 {
		worktrees = nil
	}
	for _, path := range sources.Worktrees {
		worktree := git.Join(gitDir, path)
		worktrees = append(worktrees, worktree)
		p.protectPointer(child(worktree, git.PointerName))
	}

	p.protectHookScripts(common+"/hooks", worktrees)
	for _, path := range sources.HookFolders {
		// git runs most hooks at the top of the worktree, but those of a push in the git folder.
		for _, start := range append(slices.Clip(worktrees), common) {
			p.protectHookFolder(git.Join(start, path), worktrees)
		}
	}
}

// protectPointer leaves a .git alone if it is a folder, because git must write in it.
func (p *protector) protectPointer(dotGit string) {
	if p.host.resolve(dotGit).kind != folder {
		p.protect(dotGit, git.PointerName)
	}
}

func (p *protector) protectHookFolder(hooks string, worktrees []string) {
	// husky generates the folder _, whose hooks run the scripts of the same names beside it.
	if scripts, isHusky := strings.CutSuffix(strings.TrimRight(hooks, "/"), "/_"); isHusky {
		generated := p.host.resolve(hooks)
		if !p.firm && !p.isLifted(git.HooksName) && generated.kind == folder && p.accessAt(generated.path).write {
			p.generatedHooks = append(slices.Clip(p.generatedHooks), generated.path)
		}
		p.protect(scripts, git.HooksName)
	}
	p.protect(hooks, git.HooksName)
	p.protectHookScripts(hooks, worktrees)
}

// protectHookScripts protects what the hooks in a folder lead to: the targets of symlinks, and a hooks manager's files.
func (p *protector) protectHookScripts(hooks string, worktrees []string) {
	var managed []string
	for _, entry := range p.list(p.host.resolve(hooks).path) {
		if strings.HasSuffix(entry.Name(), ".sample") {
			continue
		}
		hook := child(hooks, entry.Name())
		if entry.Type() == fs.ModeSymlink {
			p.protect(hook, git.HooksName)
		}
		managed = append(managed, git.ManagerFiles(hook)...)
	}
	slices.Sort(managed)
	for _, name := range slices.Compact(managed) {
		for _, worktree := range worktrees {
			p.protect(child(worktree, name), git.HooksName)
		}
	}
}

// protectWorktree leaves an entry of .git/worktrees writable only to the agent that has its worktree.
func (p *protector) protectWorktree(entry string) {
	pointer := p.host.resolve(git.Join(entry, git.Text(entry+"/gitdir"))).path
	if fsutil.Within(pointer, entry) || !p.agentWrites(parent(pointer)) {
		p.protect(entry, git.WorktreesName)
		return
	}
	p.protectPointer(pointer)
	p.protect(entry+"/gitdir", git.WorktreesName)
	p.protect(entry+"/commondir", git.CommonDirName)
	p.protect(entry+"/config.worktree", git.ConfigName)
	p.protectSources(entry, []string{parent(pointer)})
	p.eachFolder(entry+"/modules", p.protectModules)
}

// protectModules protects each git folder at or beneath a path. They can lie deep, since
// a submodule's name may hold slashes.
func (p *protector) protectModules(path string) {
	if p.isGitFolder(path) {
		p.protectGitFolder(path, "")
	} else {
		p.eachFolder(path, p.protectModules)
	}
}

func (p *protector) eachFolder(path string, visit func(path string)) {
	for _, entry := range p.list(path) {
		if entry.IsDir() && p.countVisit() {
			visit(child(path, entry.Name()))
		}
	}
}

func (p *protector) list(path string) []fs.DirEntry {
	if p.host.lstat(path).kind != folder {
		return nil
	}
	entries, _ := os.ReadDir(path) // git cannot use what cannot be listed
	return entries
}

// countVisit reports whether one more submodule or worktree may be visited.
func (p *protector) countVisit() bool {
	p.visited++
	if p.visited == maxGitFolders {
		p.warnings = append(p.warnings, fmt.Sprintf(
			"%s has more than %d submodules and worktrees, and the rest are not protected", p.grant, maxGitFolders))
	}
	return p.visited < maxGitFolders
}

// warnOfHiddenGitFolder names the grant that git lacks in a linked worktree or a submodule.
func (p *protector) warnOfHiddenGitFolder(workdir string) {
	top := p.grantAbove(workdir)
	if !p.writable[top] || p.host.lstat(child(top, git.PointerName)).kind != regular {
		return
	}
	common := git.OutsideFolder(top)
	if common != "" && !p.accessAt(common).read {
		p.warnings = append(p.warnings, fmt.Sprintf(
			"git cannot work in %s without its git folder; to allow it, add %q to filesystem.write", top, common))
	}
}
