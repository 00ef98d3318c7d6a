package gitdir

import (
	"errors"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/event"
	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/linux/mounts"
	"github.com/carrel-sandbox/carrel/internal/linux/notify"
	"github.com/carrel-sandbox/carrel/internal/linux/notify/writes"
	"github.com/carrel-sandbox/carrel/mount"
)

// Config is what a Broker works from.
type Config struct {
	Policy *mount.Policy
	// Folders are the git folders that the plan has sealed. There is at least one.
	Folders []mount.GitFolder
	// Hidden are the paths that the plan hides.
	Hidden []string
	// Owner names the folder of this agent's private copies.
	Owner string
	// Mounts is the sandbox's mount namespace. It must stay open until Close.
	Mounts mounts.Live
	// Nested means that the command can make mount namespaces of its own.
	Nested bool
	// Refused is told of each write that is refused, and Warn of what the user should know.
	Refused func(event.Refusal)
	Warn    func(text string)
}

// Broker makes the writes of all commands of one sandbox. It is a writes.Performer.
type Broker struct {
	Config
	// reserved are the absent protected paths in the git folders.
	reserved []string

	mutex  sync.Mutex
	closed bool
	// worktrees holds an open descriptor for each entry of .git/worktrees that is known to be the sandbox's.
	worktrees map[string]int
	// pendingConfigs holds, for each config file that the command has locked, the file with its new text.
	pendingConfigs map[string]*os.File
	// hookTimes holds the change time of each of the host's hook folders when it was last copied.
	hookTimes map[string]unix.Timespec
	// indexes has an entry for each git folder whose index may need a copy.
	indexes map[string]*indexState
}

// New returns a broker, and mounts the private copies that earlier runs of the agent have left.
func New(config Config) *Broker {
	b := &Broker{
		Config:         config,
		worktrees:      map[string]int{},
		pendingConfigs: map[string]*os.File{},
		hookTimes:      map[string]unix.Timespec{},
		indexes:        map[string]*indexState{},
	}
	for _, protected := range config.Policy.Protected() {
		holds := func(top mount.GitFolder) bool { return fsutil.Beneath(protected.Path, top.Path) }
		if protected.Absent && slices.ContainsFunc(config.Folders, holds) {
			b.reserved = append(b.reserved, protected.Path)
		}
	}
	b.findHiddenInWorktrees()
	b.Refresh(nil)
	return b
}

// Close removes the locks of config files that are still held. No command may be running.
func (b *Broker) Close() {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.closed = true
	for file := range b.pendingConfigs {
		_ = b.unlockConfig(file)
	}
	b.eachCopy(b.leaveForHost)
	b.forgetWorktrees()
}

// refusal is a write that the rules of a git folder do not allow. Its text says why.
type refusal string

func (r refusal) Error() string { return string(r) }

const (
	errObeyed    = refusal("the host's git would obey it")
	errUnknown   = refusal("git has no such name, and a tool on the host may obey it unless filesystem.write names it")
	errForeign   = refusal("it belongs to a worktree outside the sandbox")
	errHostsFile = refusal("it is a lock or a file of the host's")
	errInPlace   = refusal("it can only be replaced whole, as git does it")
	errSymlink   = refusal("the host's git would write through a symlink")
	errEssential = refusal("without it the host's git would look for another repository")
)

// Perform makes one write, if it is in a git folder.
func (b *Broker) Perform(c *notify.Call, op writes.Op) error {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.closed {
		return notify.ErrContinue
	}
	target, found := b.find(op.Path)
	if !found || !b.isCanonical(target) {
		return notify.ErrContinue
	}
	if b.isDenied(target) {
		if target.class != configLock {
			return notify.ErrContinue
		}
		b.Refused(event.Refusal{Cause: event.ReadOnly, Path: target.copied})
		return unix.EROFS
	}
	if b.Nested && !b.innerSandboxMayWrite(c, target.top.Path) {
		return notify.ErrContinue
	}

	var err error
	if op.From == "" {
		err = b.change(c, target, op)
	} else {
		err = b.move(c, target, op)
	}
	if why, isRefusal := errors.AsType[refusal](err); isRefusal {
		if op.Kind != writes.Access {
			b.Refused(event.Refusal{Cause: event.GitFolder, Path: op.Path, Why: string(why)})
		}
		return unix.EROFS
	}
	if errors.Is(err, unix.ELOOP) {
		return notify.ErrContinue // the kernel follows the symlink, within the sandbox's mounts
	}
	return err
}

// isCanonical reports whether a path's folder exists, with no symlink on the way to it. Nothing
// depends on that for safety: it only keeps a path from being judged under the wrong name.
func (b *Broker) isCanonical(p place) bool {
	folder := path.Dir(p.path)
	if p.class == private && p.path != p.copied {
		folder = p.copied // what is below that may be in the copy alone
	}
	fd, err := openFolder(folder)
	if err == nil {
		unix.Close(fd)
	}
	return err == nil
}

// change serves a call that has one path.
func (b *Broker) change(c *notify.Call, p place, op writes.Op) error {
	switch {
	case p.name == "" && p.copied == "":
		return b.changeGitDir(p, op)
	case p.foreign && (p.class == data || p.class == marked) && (strings.HasSuffix(p.name, ".lock") || p.inReftable()):
		// git gc expires the log of every worktree. It may add locks and new tables there, which nothing reads.
		if op.Kind == writes.Open {
			op.Flags |= unix.O_EXCL // a lock that exists may be that of the worktree's own agent
		}
		return changeMarked(c, p, op)
	case p.foreign:
		return refuse(p.path, op, errForeign)
	}
	switch p.class {
	case data:
		return changeData(c, p.path, op)
	case marked:
		return changeMarked(c, p, op)
	case checked:
		return changeChecked(c, p, op)
	case config:
		return b.changeConfig(c, p, op)
	case configLock:
		return b.changeConfigLock(c, p, op)
	case private:
		return b.changePrivate(c, p, op)
	case commonDir:
		return changeCommonDir(c, p, op)
	case bisectPaths:
		return changeFixed(c, p.path, op, "")
	case unknown:
		// A folder here may be the rest of a submodule's name.
		if p.kind == submoduleFolder && (op.Kind == writes.Mkdir || op.Kind == writes.Rmdir) {
			return changeData(c, p.path, op)
		}
		return refuse(p.path, op, errUnknown)
	}
	return refuse(p.path, op, errObeyed)
}

// refuse gives the error that the call would get anyway, if there is one. git
// often removes a file that is not there, or makes a folder that is.
func refuse(path string, op writes.Op, why refusal) error {
	_, err := lstat(path)
	switch {
	case err != nil && !op.Creates():
		return err
	case err == nil && op.Kind == writes.Mkdir:
		return unix.EEXIST
	}
	return why
}

// changeGitDir makes or removes the git folder of a worktree or a submodule.
func (b *Broker) changeGitDir(p place, op writes.Op) error {
	switch {
	case op.Kind == writes.Mkdir && (p.kind == worktreeFolder || !p.foreign):
		err := changeData(nil, p.path, op)
		if err == nil && p.kind == worktreeFolder {
			b.adoptWorktree(p.path)
		}
		return err
	case p.foreign:
		return refuse(p.path, op, errForeign)
	case op.Kind == writes.Open:
		return refuse(p.path, op, errObeyed) // a file here could point to another git folder
	}
	return changeData(nil, p.path, op)
}

// move serves a rename or a link. Where it returns EXDEV, mv and git fall back on copying.
func (b *Broker) move(c *notify.Call, to place, op writes.Op) error {
	from, found := b.find(op.From)
	if op.Kind == writes.Link && (!found || from.top != to.top) {
		return unix.EXDEV // the kernel would say EROFS, on which no program falls back
	}
	if !found || from.top != to.top || b.isDenied(from) || !b.isCanonical(from) {
		return notify.ErrContinue
	}
	if op.Flags&^unix.RENAME_NOREPLACE != 0 {
		return unix.EINVAL
	}
	if from.class == private && to.class == private && from.copied == to.copied && !to.foreign {
		return b.movePrivate(c, from, to, op)
	}
	source, err := lstat(from.path)
	if err != nil {
		return err
	}
	// A folder could carry names past their rules.
	if !isRegular(source) {
		return unix.EXDEV
	}
	isMarkedName := from.class == marked || from.class == configLock || from.class == data
	ownsSource := from.class == data && !from.foreign || isMarkedName && hasMark(source)

	switch {
	case op.Kind == writes.Link && from.class == data && to.class == data && !from.foreign && !to.foreign:
		return link(from.path, to.path)
	case op.Kind == writes.Link, from.class == checked, from.class == config, from.class == private,
		to.class == private:
		return unix.EXDEV
	case !ownsSource, from.foreign && !to.foreign:
		return errHostsFile
	case to.foreign && from.path == to.path+".lock" && (strings.HasPrefix(to.name, "logs/") || to.inReftable()):
		// git gc must succeed. The log just stays as long as it was.
		return unlink(from.path, 0)
	case to.foreign && to.inReftable() && strings.HasSuffix(to.name, ".ref"):
		return replaceMarked(from.path, to.path)
	case to.foreign:
		return errForeign
	}
	return b.replace(c, from, to, op)
}

// replace renames a regular file of the command's own.
func (b *Broker) replace(c *notify.Call, from, to place, op writes.Op) error {
	if op.Flags&unix.RENAME_NOREPLACE != 0 {
		if _, err := lstat(to.path); err == nil {
			return unix.EEXIST
		}
	}
	switch {
	case to.class == config:
		return b.replaceConfig(c, from, to)
	case from.class == configLock, to.name == "":
		return errObeyed
	case to.class == data:
		return rename(from.path, to.path)
	case to.class == marked && from.class == marked:
		return replaceMarked(from.path, to.path)
	case to.class == marked:
		return unix.EXDEV
	case to.class == checked:
		return b.replaceChecked(c, from.path, to)
	case to.class == unknown:
		return errUnknown
	}
	return errObeyed
}
