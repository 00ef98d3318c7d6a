package gitdir

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/git"
	"github.com/carrel-sandbox/carrel/mount"
)

// place is a canonical path that the broker is responsible for.
type place struct {
	path string
	// top is the sealed git folder.
	top mount.GitFolder
	// gitDir is the innermost git folder at or above the path, and name is the path relative to that.
	gitDir, name string
	kind         folderKind
	class        class
	// foreign means that the path belongs to a worktree that the sandbox does not have.
	foreign bool
	// copied is the file or folder that the command has its own copy of, for the classes that have one.
	copied string
}

// inReftable is true of a table of refs, or of the list of those that count.
func (p place) inReftable() bool { return strings.HasPrefix(p.name, "reftable/") }

// inOperation is true of the folder that has the state of a rebase or the like, and of what is in it.
func (p place) inOperation() bool { return isOperationState(path.Base(p.copied)) }

// find returns false for a path that is none of the broker's business.
func (b *Broker) find(canonical string) (place, bool) {
	for _, top := range b.Folders {
		if fsutil.Beneath(canonical, top.Path) {
			return b.findIn(top, canonical), true
		}
	}
	for _, hooks := range b.Policy.GeneratedHooks() {
		if fsutil.Within(canonical, hooks) {
			return place{path: canonical, top: b.Folders[0], class: private, copied: hooks}, true
		}
	}
	return place{}, false
}

func (b *Broker) findIn(top mount.GitFolder, canonical string) place {
	p := place{path: canonical, top: top, gitDir: top.Path, kind: repositoryFolder}
	for _, known := range b.Policy.GitFolders() {
		if fsutil.Beneath(canonical, known.Path) && len(known.Path) > len(p.gitDir) {
			p.gitDir = known.Path
			p.kind = submoduleFolder
		}
	}
	names := strings.Split(canonical[len(p.gitDir)+1:], "/")
	for len(names) > 1 {
		depth, kind := innerFolder(p.kind, names)
		if depth == 0 {
			break
		}
		p.gitDir += "/" + strings.Join(names[:depth], "/")
		p.kind = kind
		names = names[depth:]
		if kind == worktreeFolder && !b.hasWorktree(p.gitDir) {
			p.foreign = true
		}
	}
	p.name = strings.Join(names, "/")
	p.class = classify(p.kind, p.name)
	if p.class == unknown && fsutil.Beneath(b.Policy.WriteGrantOf(canonical), top.Path) {
		p.class = data
	}
	inModules := strings.Contains(strings.ToLower(p.gitDir[len(top.Path):]), "/modules/")
	if inModules && p.class != private && hidesObeyedName(p.name) {
		p.class = refused
	}
	if p.kind == repositoryFolder && belongsToWorktree(p.name) && b.isMainWorktreeHidden(top.Path) {
		p.foreign = true
	}
	// The settings may name an included file or a hooks folder that is not there yet.
	isReserved := slices.ContainsFunc(b.reserved,
		func(reserved string) bool { return fsutil.Within(canonical, reserved) })
	switch p.class {
	case data, marked, unknown:
		if isReserved {
			p.class = refused
		}
	case config, configLock:
		p.copied = strings.TrimSuffix(canonical, ".lock")
	case private:
		p.copied = p.gitDir + "/" + names[0]
	}
	return p
}

// innerFolder returns how many of a path's first names lead to the git folder of a worktree or a submodule.
func innerFolder(outer folderKind, names []string) (depth int, kind folderKind) {
	switch {
	case strings.EqualFold(names[0], "worktrees") && outer != worktreeFolder:
		return 2, worktreeFolder
	case !strings.EqualFold(names[0], "modules"):
		return 0, outer
	}
	if end := slices.IndexFunc(names[2:], endsSubmoduleName); end >= 0 {
		return 2 + end, submoduleFolder
	}
	return max(2, len(names)-1), submoduleFolder
}

func (b *Broker) isMainWorktreeHidden(top string) bool {
	read, _ := b.Policy.At(path.Dir(top))
	return path.Base(top) == git.PointerName && !read.Allowed
}

// hasWorktree reports whether an entry of .git/worktrees is the sandbox's: it made
// the entry, or the entry names a worktree that it can write.
func (b *Broker) hasWorktree(entry string) bool {
	if fd, known := b.worktrees[entry]; known && isSameFile(fd, entry) {
		return true
	}
	pointer, err := readFile(entry+"/gitdir", unix.PathMax)
	if err != nil {
		return false
	}
	worktree := path.Dir(path.Clean(git.Join(entry, strings.TrimSpace(string(pointer)))))
	_, write := b.Policy.At(worktree)
	if !write.Allowed || fsutil.Within(worktree, path.Dir(path.Dir(entry))) {
		return false
	}
	b.adoptWorktree(entry)
	return true
}

// adoptWorktree remembers an entry, which has no gitdir file while it is being made or removed. It
// stays open, so that an entry that the host later makes under the same name cannot have its inode.
func (b *Broker) adoptWorktree(entry string) {
	const maxWorktrees = 256
	if len(b.worktrees) == maxWorktrees {
		b.forgetWorktrees()
	}
	fd, err := openFolder(entry)
	if err != nil {
		return
	}
	if old, known := b.worktrees[entry]; known {
		unix.Close(old)
	}
	b.worktrees[entry] = fd
}

func (b *Broker) forgetWorktrees() {
	for _, fd := range b.worktrees {
		unix.Close(fd)
	}
	clear(b.worktrees)
}

// isDenied reports whether the profile, or a protected path that has no rule of its own here, forbids a write.
func (b *Broker) isDenied(p place) bool {
	read, write := b.Policy.At(p.judgedAs())
	switch {
	case !read.Allowed, !write.Allowed && write.Protected == "":
		return true
	case p.copied != "":
		return p.top.Strict && !p.inOperation()
	case p.class == commonDir:
		return false
	}
	return !write.Allowed && write.Protected != git.WorktreesName
}

// judgedAs returns the path whose rules in the profile apply. To lock a config file is to write it.
func (p place) judgedAs() string {
	if p.class == configLock {
		return p.copied
	}
	return p.path
}
