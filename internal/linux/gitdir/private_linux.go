package gitdir

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/notify"
	"github.com/carrel-sandbox/carrel/internal/linux/notify/writes"
	"github.com/carrel-sandbox/carrel/internal/workspace/git"
)

const errHostsOperation = refusal("it belongs to a rebase or cherry-pick that was started outside this sandbox")

// changePrivate serves a hooks folder, or the state of an operation such as a rebase. The host never
// reads the command's copy, so the command may make anything there, symlinks too.
func (b *Broker) changePrivate(c *notify.Call, p place, op writes.Op) error {
	if p.path == p.copied {
		return b.changePrivateFolder(c, p, op)
	}
	if !b.hasCopy(p) && !p.inOperation() {
		// Neither of these is worth a copy. git init writes the samples.
		if op.Kind == writes.Open && op.Flags&unix.O_CREAT != 0 && strings.HasSuffix(p.path, ".sample") {
			return discardWrites(c, p.top.Path, op)
		}
		if _, err := lstat(p.path); op.Kind == writes.Access || err != nil && op.Kind == writes.Unlink {
			return err
		}
	}
	err := b.ensureCopy(c, p)
	if err != nil {
		return err
	}

	file := b.inCopy(p)
	switch op.Kind {
	case writes.Symlink:
		return symlink(op.Text, file)
	case writes.Open:
		markAsOwn(file)
		return openFor(c, file, op.Flags, op.Mode&0o777|mark)
	case writes.Chmod:
		return chmod(file, op.Mode&0o777|mark)
	}
	return changeData(c, file, op)
}

func (b *Broker) movePrivate(c *notify.Call, from, to place, op writes.Op) error {
	if from.path == from.copied || to.path == to.copied {
		return unix.EBUSY
	}
	err := b.ensureCopy(c, to)
	if err != nil {
		return err
	}
	markAsOwn(b.inCopy(from))
	if op.Kind == writes.Link {
		return link(b.inCopy(from), b.inCopy(to))
	}
	return renameWith(b.inCopy(from), b.inCopy(to), uint(op.Flags))
}

func (b *Broker) inCopy(p place) string { return b.copyPath(p) + p.path[len(p.copied):] }

// markAsOwn tells a hook that the command has changed from a mere copy of the host's.
func markAsOwn(file string) {
	stat, err := lstat(file)
	if err == nil && isRegular(stat) && !hasMark(stat) {
		_ = chmod(file, stat.Mode&0o777|mark) // at worst the host's hook replaces it later
	}
}

func (b *Broker) ensureCopy(c *notify.Call, p place) error {
	if p.inOperation() {
		if !b.ownsOperation(p) {
			return errHostsOperation
		}
		return b.show(c, b.copyPath(p), p.copied)
	}
	if !b.hasCopy(p) {
		err := b.prepareCopy(p)
		if err == nil {
			err = mkdir(b.copyPath(p), 0o777)
		}
		if err != nil {
			return err
		}
		delete(b.hookTimes, p.copied)
	}
	return b.mergeHooks(c, p)
}

// changePrivateFolder serves the calls that name the folder itself. The host gets an empty one, to mount on.
func (b *Broker) changePrivateFolder(c *notify.Call, p place, op writes.Op) error {
	isOperation := p.inOperation()
	switch {
	case op.Kind == writes.Mkdir && isOperation:
		return b.beginOperation(c, p)
	case op.Kind == writes.Mkdir:
		return mkdir(p.path, op.Mode)
	case op.Kind == writes.Rmdir && isOperation && b.ownsOperation(p):
		return b.endOperation(p)
	case op.Kind == writes.Rmdir && !isOperation:
		return b.removeHooks(p)
	case op.Kind == writes.Access, op.Kind == writes.Chmod, op.Kind == writes.Touch:
		_, err := lstat(p.path)
		return err
	case isOperation:
		return refuse(p.path, op, errHostsOperation)
	}
	return refuse(p.path, op, errObeyed)
}

// removeHooks succeeds only if the host's folder is empty too, as in a submodule that a sandbox has made.
func (b *Broker) removeHooks(p place) error {
	if names, _ := listNames(b.copyPath(p)); len(names) > 0 {
		return unix.ENOTEMPTY
	}
	err := unlink(p.path, unix.AT_REMOVEDIR)
	if errors.Is(err, unix.ENOTEMPTY) {
		return refusal("the host has hooks in it")
	}
	if err == nil {
		_ = unlink(b.copyPath(p), unix.AT_REMOVEDIR) // there may be no copy
	}
	return err
}

// mergeHooks copies the host's hooks if its folder has changed, and mounts the copy.
func (b *Broker) mergeHooks(c *notify.Call, p place) error {
	stat, err := lstat(p.copied)
	if err != nil {
		return err
	}
	if b.hookTimes[p.copied] != stat.Ctim {
		const maxDepth = 4
		err = b.copyHooks(p.copied, b.copyPath(p), maxDepth)
		if err != nil {
			return err
		}
		b.hookTimes[p.copied] = stat.Ctim
	}
	return b.show(c, b.copyPath(p), p.copied)
}

// copyHooks makes a copy match the host's folder, except for the command's own files.
func (b *Broker) copyHooks(from, to string, depth int) error {
	hostNames, err := listNames(from)
	if err != nil {
		return err
	}
	copiedNames, err := listNames(to)
	if err != nil {
		return err
	}
	for _, name := range copiedNames {
		stat, err := lstat(to + "/" + name)
		if err == nil && isRegular(stat) && !hasMark(stat) && !slices.Contains(hostNames, name) {
			_ = unlink(to+"/"+name, 0) // another run of the agent may have been quicker
		}
	}
	for _, name := range hostNames {
		if read, _ := b.Policy.At(from + "/" + name); !read.Allowed {
			continue
		}
		err := b.copyHook(from+"/"+name, to+"/"+name, depth)
		if err != nil && !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
	return nil
}

func (b *Broker) copyHook(from, to string, depth int) error {
	const maxHookSize = 256 << 20
	original, err := lstat(from)
	if err != nil {
		return err
	}
	kind := original.Mode & unix.S_IFMT
	copied, err := lstat(to)
	exists := err == nil
	if exists && (hasMark(copied) || copied.Mode&unix.S_IFMT != kind || kind == unix.S_IFLNK) {
		return nil
	}
	switch {
	case kind == unix.S_IFLNK:
		text, err := os.Readlink(from)
		if err != nil {
			return err
		}
		return symlink(text, to)
	case kind == unix.S_IFDIR && depth > 0:
		_ = mkdir(to, 0o777) // it may exist
		return b.copyHooks(from, to, depth-1)
	case kind != unix.S_IFREG:
		return nil
	}
	contents, err := readFile(from, maxHookSize)
	if err != nil {
		return err
	}
	if before, err := readFile(to, maxHookSize); err == nil && bytes.Equal(before, contents) {
		return chmod(to, original.Mode&0o777)
	}
	return writeFile(to, contents, original.Mode&0o777, nil)
}

// ownerFile is in the host's folder of an operation that a sandbox has started, and names the agent.
func (b *Broker) ownerFile(p place) string { return p.copied + "/carrel-" + b.Owner }

func (b *Broker) ownsOperation(p place) bool {
	_, err := lstat(b.ownerFile(p))
	return err == nil
}

func (b *Broker) beginOperation(c *notify.Call, p place) error {
	err := mkdir(p.path, 0o777)
	if err != nil {
		return err
	}
	err = b.createOperation(c, p)
	if err != nil {
		_ = removeAll(p.path)
	}
	return err
}

func (b *Broker) createOperation(c *notify.Call, p place) error {
	err := b.prepareCopy(p)
	if err != nil {
		return err
	}
	// An old one is left if the host has aborted the operation.
	err = removeAll(b.copyPath(p))
	if err != nil {
		return err
	}
	err = mkdir(b.copyPath(p), 0o777)
	if err != nil {
		return err
	}
	err = writeFile(b.ownerFile(p), nil, 0o666, nil)
	if err != nil {
		return err
	}
	return b.show(c, b.copyPath(p), p.copied)
}

// endOperation removes both folders. The kernel detaches the mount with the host's.
func (b *Broker) endOperation(p place) error {
	err := unlink(b.copyPath(p), unix.AT_REMOVEDIR)
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return err
	}
	err = removeAll(p.copied)
	removeEmptyCopies(b.copiesIn(p.top.Path))
	return err
}

// leaveForHost gives the host's git what it needs to abort an unfinished operation, and none of its commands.
func (b *Broker) leaveForHost(p place) {
	if !p.inOperation() || !b.ownsOperation(p) {
		return
	}
	for _, name := range []string{"head-name", "onto", "orig-head", "head", "abort-safety"} {
		const limit = 1024
		text, err := readFile(b.copyPath(p)+"/"+name, limit)
		isDetached := string(text) == "detached HEAD\n"
		if err == nil && (isDetached || git.IsValidHead(string(text)) || git.IsValidHead("ref: "+string(text))) {
			_ = writeFile(p.path+"/"+name, text, 0o666, nil) // the warning below still holds
		}
	}
	b.Warn("git has an unfinished operation in " + p.path +
		"; continue it in this agent's sandbox, or abort it anywhere")
}
