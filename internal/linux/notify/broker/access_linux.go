package broker

import (
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/linux/notify"
)

// access makes access(2) agree with Landlock, which that call ignores. Programs ask it whether they have a
// settings file, and stop if they then cannot open one. So a closed file is absent, as it is behind mounts.
// The mode follows the path among the arguments.
func (b *Broker) access(c *notify.Call, dirfd, pathArg, flags int) error {
	path, err := c.Text(pathArg)
	if err != nil || isServedOtherwise(path) {
		return notify.ErrContinue
	}
	stat, canonical, err := describePath(c, dirfd, path, flags)
	if err != nil || !strings.HasPrefix(canonical, "/") {
		return notify.ErrContinue
	}
	mode, kind := c.Int(pathArg+1), stat.Mode&unix.S_IFMT
	readable := b.Readable(canonical, kind == unix.S_IFDIR)
	switch {
	case kind != unix.S_IFREG && kind != unix.S_IFDIR:
	case !readable && kind == unix.S_IFREG:
		return unix.ENOENT
	// A closed folder may lead to a grant, so it does exist.
	case !readable && mode&unix.R_OK != 0, mode&unix.W_OK != 0 && !b.Writable(canonical):
		return unix.EACCES
	}
	return notify.ErrContinue
}

// RegisterLookups adds the handlers for seccomp.BrokeredLookups. They make a closed file with one of the names
// look absent to open and stat too. That is no wall: its existence shows in other ways.
func (b *Broker) RegisterLookups(handlers notify.Handlers, names []string) {
	if len(names) == 0 {
		return
	}
	handlers.AddQuick(b.hide(names, 1), unix.SYS_OPENAT, unix.SYS_NEWFSTATAT, unix.SYS_STATX)
	handlers.AddQuick(b.hide(names, 0), legacyLookups()...)
}

// hide makes a handler for calls whose path is their first argument, or follows a directory descriptor.
func (b *Broker) hide(names []string, pathArg int) notify.Handler {
	return func(c *notify.Call) error {
		path, err := c.Text(pathArg)
		if err != nil || !slices.Contains(names, filepath.Base(path)) {
			return notify.ErrContinue
		}
		dirfd := unix.AT_FDCWD
		if pathArg > 0 {
			dirfd = c.Int(0)
		}
		stat, canonical, err := describePath(c, dirfd, path, 0)
		if err == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG && !b.Readable(canonical, false) {
			return unix.ENOENT
		}
		return notify.ErrContinue
	}
}

// describePath is describe for a path as the caller would look it up.
func describePath(c *notify.Call, dirfd int, path string, flags int) (unix.Stat_t, string, error) {
	file, err := c.OpenPath(dirfd, path, flags)
	if err != nil {
		return unix.Stat_t{}, "", err
	}
	defer unix.Close(file)
	return describe(file)
}

// isServedOtherwise is true of the paths that lead to the caller's descriptors, for which there are rules by inode.
func isServedOtherwise(path string) bool {
	return path == "" || fsutil.Within(path, "/proc") || fsutil.Within(path, "/dev") && !fsutil.Within(path, "/dev/shm")
}
