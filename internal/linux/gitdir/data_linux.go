package gitdir

import (
	"errors"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/notify"
	"github.com/carrel-sandbox/carrel/internal/linux/notify/writes"
)

// changeData makes a call as the command asked for it, except for a symlink.
func changeData(c *notify.Call, file string, op writes.Op) error {
	switch op.Kind {
	case writes.Open:
		return openFor(c, file, op.Flags, op.Mode&0o777)
	case writes.Mkdir:
		return mkdir(file, op.Mode)
	case writes.Unlink:
		return unlink(file, 0)
	case writes.Rmdir:
		return unlink(file, unix.AT_REMOVEDIR)
	case writes.Chmod:
		return chmod(file, op.Mode&0o777|op.Mode&unix.S_ISGID)
	case writes.Touch:
		return inParent(file, func(parent int, name string) error {
			return unix.UtimesNanoAt(parent, name, op.Times, unix.AT_SYMLINK_NOFOLLOW)
		})
	case writes.Access:
		return inParent(file, func(parent int, name string) error { return unix.Faccessat(parent, name, op.Mode, 0) })
	}
	return refuse(file, op, errSymlink)
}

// mark is set on the files that a sandbox creates under names that the host's tools use too. The
// sticky bit means nothing on a file, outlasts a killed run, and cannot be set from inside on the host's files.
const mark = unix.S_ISVTX

func hasMark(stat unix.Stat_t) bool {
	return isRegular(stat) && stat.Mode&mark != 0
}

// createMarked makes an empty file with the mark. It fails if the name is taken.
func createMarked(file string) error {
	fd, _, err := openRegular(file, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o666|mark)
	if err == nil {
		unix.Close(fd)
	}
	return err
}

// symlinkProbe is the target of the link by which git init finds out whether symlinks work.
const symlinkProbe = "testing"

func changeMarked(c *notify.Call, p place, op writes.Op) error {
	isProbe := p.kind == submoduleFolder && len(p.name) == len("tXXXXXX") && p.name[0] == 't'
	switch {
	case op.Kind == writes.Open:
		return openMarked(c, p.path, op)
	case op.Kind == writes.Rmdir && p.kind == repositoryFolder && isEssential(p.name):
		return refuse(p.path, op, errEssential)
	case op.Kind == writes.Symlink && isProbe && op.Text == symlinkProbe:
		return symlink(op.Text, p.path)
	case op.Kind == writes.Mkdir, op.Kind == writes.Rmdir, op.Kind == writes.Symlink:
		return changeData(c, p.path, op)
	}

	stat, err := lstat(p.path)
	switch {
	case err != nil:
		return err
	case !isRegular(stat):
		return changeData(c, p.path, op)
	case !hasMark(stat):
		return errHostsFile
	case op.Kind == writes.Chmod:
		return chmod(p.path, op.Mode&0o777|mark)
	case op.Kind == writes.Unlink:
		return whileMarked(p.path, func() error { return unlink(p.path, 0) })
	}
	return changeData(c, p.path, op)
}

func isEssential(name string) bool {
	return strings.EqualFold(name, "objects") || strings.EqualFold(name, "refs")
}

func openMarked(c *notify.Call, file string, op writes.Op) error {
	if op.Flags&unix.O_CREAT != 0 {
		err := openFor(c, file, op.Flags|unix.O_EXCL, op.Mode&0o777|mark)
		if !errors.Is(err, unix.EEXIST) || op.Flags&unix.O_EXCL != 0 {
			return err
		}
	}
	// The mark is checked on the open file, because the host may replace the name at any time.
	fd, stat, err := openRegular(file, op.Flags&^(unix.O_CREAT|unix.O_EXCL|unix.O_TRUNC), 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if !hasMark(stat) {
		return errHostsFile
	}
	if op.Flags&unix.O_TRUNC != 0 {
		err = unix.Ftruncate(fd, 0)
	}
	if err != nil {
		return err
	}
	return c.ReturnFD(fd, op.Flags&unix.O_CLOEXEC != 0)
}

// whileMarked runs act, which takes a name away from a marked file. Between the check and the act, another
// sandbox could remove that file and the host could take the lock. So all brokers hold flock on the file meanwhile.
func whileMarked(file string, act func() error) error {
	fd, stat, err := openRegular(file, unix.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if !hasMark(stat) {
		return errHostsFile
	}
	err = unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) || !isSameFile(fd, file) {
		return unix.EBUSY
	}
	return act()
}

func replaceMarked(from, to string) error {
	return whileMarked(from, func() error {
		err := whileMarked(to, func() error { return rename(from, to) })
		if !errors.Is(err, unix.ENOENT) {
			return err
		}
		return renameWith(from, to, unix.RENAME_NOREPLACE)
	})
}

// changeCommonDir gives a new worktree the only commondir that it should have.
func changeCommonDir(c *notify.Call, p place, op writes.Op) error {
	if _, err := lstat(p.path); err == nil && op.Kind == writes.Open {
		return errObeyed
	}
	return changeFixed(c, p.path, op, "../..\n")
}

// changeFixed lets the command create or remove a file, which gets the given text in place of the command's.
func changeFixed(c *notify.Call, file string, op writes.Op, text string) error {
	switch {
	case op.Kind == writes.Unlink:
		return unlink(file, 0)
	case op.Kind != writes.Open || op.Flags&unix.O_CREAT == 0:
		return refuse(file, op, errObeyed)
	}
	err := writeFile(file, []byte(text), 0o666, nil)
	if err != nil {
		return err
	}
	return discardWrites(c, path.Dir(file), op)
}

// discardWrites answers an open with a file that has no name.
func discardWrites(c *notify.Call, folder string, op writes.Op) error {
	file, err := createNameless(folder)
	if err != nil {
		return err
	}
	defer file.Close()
	return returnFile(c, file, op)
}

func returnFile(c *notify.Call, file *os.File, op writes.Op) error {
	return c.ReturnFD(int(file.Fd()), op.Flags&unix.O_CLOEXEC != 0)
}
