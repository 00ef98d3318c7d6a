package gitdir

import (
	"errors"
	"os"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/linux/notify"
	"github.com/carrel-sandbox/carrel/internal/linux/notify/writes"
	"github.com/carrel-sandbox/carrel/internal/workspace/git"
	"github.com/carrel-sandbox/carrel/mount"
)

// The command's copy of a config file is kept with its base: the host's text when the two last
// met. Whatever the host has changed since is made in the copy too, so only the command's changes differ.
const baseSuffix = "@base"

// changeConfigLock serves config.lock. The real lock keeps out other
// writers, and stays empty. The command's text goes to a file without a name.
func (b *Broker) changeConfigLock(c *notify.Call, p place, op writes.Op) error {
	pending := b.pendingConfigs[p.copied]
	switch {
	case op.Kind == writes.Open && op.Flags&unix.O_CREAT != 0 && (pending == nil || op.Flags&unix.O_EXCL != 0):
		err := b.lockConfig(c, p)
		if err != nil {
			return err
		}
		return returnFile(c, b.pendingConfigs[p.copied], op)
	case op.Kind == writes.Unlink:
		return b.unlockConfig(p.copied)
	case pending == nil:
		return refuse(p.path, op, errHostsFile)
	case op.Kind == writes.Open:
		return returnFile(c, pending, op)
	case op.Kind == writes.Chmod:
		return nil // git gives the lock the mode of the file that it replaces, and so does publish
	}
	return refuse(p.path, op, errObeyed)
}

func (b *Broker) lockConfig(c *notify.Call, p place) error {
	const maxLocks = 64
	if len(b.pendingConfigs) >= maxLocks {
		return unix.EMFILE
	}
	pending, err := createNameless(p.gitDir)
	if err != nil {
		return err
	}
	err = createMarked(p.copied + ".lock")
	if err != nil {
		pending.Close()
		return err
	}
	b.pendingConfigs[p.copied].Close() // if the host has removed an earlier lock
	b.pendingConfigs[p.copied] = pending
	// git reads the old settings next.
	b.refreshCopy(c, p)
	return nil
}

// unlockConfig also removes a lock that a killed sandbox has left.
func (b *Broker) unlockConfig(file string) error {
	b.pendingConfigs[file].Close()
	delete(b.pendingConfigs, file)
	return whileMarked(file+".lock", func() error { return unlink(file+".lock", 0) })
}

// replaceConfig serves the rename by which git, or an editor, saves a config file.
func (b *Broker) replaceConfig(c *notify.Call, from, to place) error {
	if from.class == configLock {
		pending := b.pendingConfigs[to.path]
		if from.copied != to.path || pending == nil {
			return errHostsFile
		}
		return b.saveConfig(c, to, pending)
	}
	fd, _, err := openRegular(from.path, unix.O_RDONLY, 0)
	if err != nil {
		return err
	}
	saved := os.NewFile(uintptr(fd), from.path)
	defer saved.Close()
	err = b.lockConfig(c, to)
	if err == nil {
		err = b.saveConfig(c, to, saved)
	}
	if err != nil {
		return err
	}
	return unlink(from.path, 0)
}

// saveConfig gives the host what it may have of a new config, keeps the rest private, and unlocks the file.
func (b *Broker) saveConfig(c *notify.Call, p place, saved *os.File) error {
	defer func() { _ = b.unlockConfig(p.path) }()
	text, err := readAll(saved, git.MaxConfigSize)
	if err != nil {
		return err
	}
	wanted, syntaxErr := git.ParseConfig(string(text))
	if syntaxErr != nil {
		return refusal(syntaxErr.Error())
	}
	host, err := b.publish(p, wanted)
	if err != nil {
		return err
	}
	if !b.hasCopy(p) && len(git.Diff(host, wanted)) == 0 {
		return nil
	}
	return b.storeConfig(c, p, wanted.Text, host.Text)
}

// publish makes the harmless changes in the host's file, and returns what that then holds. It
// creates the file if it is missing, so that a copy can be mounted on it.
func (b *Broker) publish(p place, wanted git.Config) (git.Config, error) {
	host, err := readConfig(p.path)
	isNew := errors.Is(err, unix.ENOENT)
	if err != nil && !isNew {
		return host, err
	}
	mode := uint32(0o666 | mark)
	if stat, err := lstat(p.path); err == nil {
		mode = stat.Mode & (0o777 | mark)
	}

	var accepted []git.Change
	if path.Base(p.path) == "config" {
		changes := git.Diff(host, wanted)
		accepted = git.Upstreams(changes, wanted, host)
		// The mark says that a sandbox made this submodule.
		if p.kind == submoduleFolder && mode&mark != 0 && !b.isKnown(p.gitDir) {
			isWorktree := func(value string) bool { return b.isWorktree(p, value) }
			accepted = append(accepted, git.Layout(changes, isWorktree)...)
		}
	}
	published, err := host.Apply(accepted)
	if err != nil || !isNew && len(git.Diff(host, published)) == 0 {
		return host, err
	}
	return published, writeFile(p.path, []byte(published.Text), mode, nil)
}

// isKnown reports whether a git folder was there when the sandbox started.
func (b *Broker) isKnown(gitDir string) bool {
	return slices.ContainsFunc(b.Policy.GitFolders(), func(known mount.GitFolder) bool { return known.Path == gitDir })
}

// isWorktree reports whether a submodule's core.worktree is a folder that the sandbox can write anyway.
func (b *Broker) isWorktree(p place, value string) bool {
	worktree := path.Clean(git.Join(p.gitDir, value))
	_, write := b.Policy.At(worktree)
	_, err := lstat(worktree + "/.")
	return write.Allowed && err == nil && path.Clean(value) == value && !fsutil.Within(worktree, p.top.Path)
}

func readConfig(file string) (git.Config, error) {
	text, err := readFile(file, git.MaxConfigSize)
	if err != nil {
		return git.Config{}, err
	}
	return git.ParseConfig(string(text))
}

// changeConfig serves the calls that name a config file itself.
func (b *Broker) changeConfig(c *notify.Call, p place, op writes.Op) error {
	switch op.Kind {
	case writes.Open:
		err := b.copyConfig(c, p, op)
		if err != nil {
			return err
		}
		return openFor(c, b.copyPath(p), op.Flags&^unix.O_EXCL, 0o600)
	case writes.Access, writes.Chmod, writes.Touch:
		stat, err := lstat(p.path)
		// git init tries chmod on it, to find out whether the file system keeps modes.
		if err == nil && hasMark(stat) && op.Kind == writes.Chmod {
			return chmod(p.path, op.Mode&0o777|0o600|mark)
		}
		return err
	case writes.Unlink:
		if p.kind == worktreeFolder || p.kind == submoduleFolder && !b.isKnown(p.gitDir) {
			return b.removeConfig(p)
		}
	}
	return refuse(p.path, op, errObeyed)
}

// removeConfig is for removing a worktree, or a submodule that a sandbox made.
func (b *Broker) removeConfig(p place) error {
	remove := func() error {
		_ = unlink(b.copyPath(p), 0) // there may be no copy
		_ = unlink(b.copyPath(p)+baseSuffix, 0)
		return unlink(p.path, 0)
	}
	if p.kind == worktreeFolder {
		return remove()
	}
	return whileMarked(p.path, remove)
}

// copyConfig makes sure that the command has a copy to write in place.
func (b *Broker) copyConfig(c *notify.Call, p place, op writes.Op) error {
	_, err := lstat(p.path)
	switch {
	case err != nil && op.Flags&unix.O_CREAT == 0:
		return err
	case err == nil && op.Flags&unix.O_EXCL != 0:
		return unix.EEXIST
	case err == nil && b.hasCopy(p):
		b.refreshCopy(c, p)
		return nil
	case err != nil:
		err := createMarked(p.path)
		if err != nil {
			return err
		}
	}
	host, err := readConfig(p.path)
	if err != nil {
		return err
	}
	return b.storeConfig(c, p, host.Text, host.Text)
}

func (b *Broker) storeConfig(c *notify.Call, p place, text, base string) error {
	err := b.prepareCopy(p)
	if err != nil {
		return err
	}
	unlock := b.lockCopies(p.top.Path)
	defer unlock()
	return b.writeCopy(c, p, text, base)
}

// writeCopy mounts the new copy before it takes the old one's name, because nothing can be mounted on a
// deleted file. The base comes last: after a crash, the host's changes are just made once more.
func (b *Broker) writeCopy(c *notify.Call, p place, text, base string) error {
	file := b.copyPath(p)
	err := writeFile(file+"@new", []byte(text), 0o600, nil)
	if err == nil {
		err = b.show(c, file+"@new", p.copied)
	}
	if err == nil {
		err = rename(file+"@new", file)
	}
	if err != nil {
		return err
	}
	return writeFile(file+baseSuffix, []byte(base), 0o600, nil)
}

// mergeConfig makes the host's new changes in the command's copy, and mounts that.
func (b *Broker) mergeConfig(c *notify.Call, p place) error {
	unlock := b.lockCopies(p.top.Path)
	defer unlock()
	file := b.copyPath(p)
	host, hostErr := readConfig(p.copied)
	base, _ := readConfig(file + baseSuffix)
	own, ownErr := readConfig(file)
	// Text that git cannot parse is shown as it is, until someone corrects it.
	if hostErr != nil || ownErr != nil || host.Text == base.Text {
		return b.show(c, file, p.copied)
	}
	merged, err := own.Apply(git.Diff(base, host))
	if err != nil {
		return err
	}
	return b.writeCopy(c, p, merged.Text, host.Text)
}

// lockCopies keeps two runs of one agent from updating a copy at once. It does not
// wait for long, because the command can take the same lock.
func (b *Broker) lockCopies(top string) (unlock func()) {
	fd, err := openNoLinks(b.copiesIn(top), unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return func() {}
	}
	for range 100 {
		err = unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB)
		if !errors.Is(err, unix.EWOULDBLOCK) {
			break
		}
		time.Sleep(5 * time.Millisecond)
	}
	return func() { unix.Close(fd) }
}
