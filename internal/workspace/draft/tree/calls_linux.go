package tree

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

const searchOnly = unix.O_PATH

// chmodNoFollow goes through /proc, because fchmodat follows symlinks before Linux 6.6.
func chmodNoFollow(parent int, name string, mode uint32) error {
	fd, err := unix.Openat(parent, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT == unix.S_IFLNK {
		return unix.ELOOP
	}
	return unix.Chmod("/proc/self/fd/"+strconv.Itoa(fd), mode)
}

func renameNoReplace(from int, name string, to int, newName string) error {
	return unix.Renameat2(from, name, to, newName, unix.RENAME_NOREPLACE)
}

// Exchange swaps two paths in one step.
func Exchange(a, b string) error {
	return unix.Renameat2(unix.AT_FDCWD, a, unix.AT_FDCWD, b, unix.RENAME_EXCHANGE)
}

// MakeWhiteout records, in an overlay's layer, that name is absent.
func (d *Dir) MakeWhiteout(name string) error { return unix.Mknodat(d.fd, name, unix.S_IFCHR, 0) }

func (d *Dir) makeFIFO(name string, mode uint32) error { return unix.Mkfifoat(d.fd, name, mode) }

// clone makes a file that shares source's blocks, where the file system can. It returns the new file either way.
func (d *Dir) clone(source *os.File, name string) (file *os.File, cloned bool, err error) {
	file, err = d.Create(name)
	if err != nil {
		return nil, false, err
	}
	return file, unix.IoctlFileClone(int(file.Fd()), int(source.Fd())) == nil, nil
}

// SyncAll waits until all of the folder's file system is on the disk.
func (d *Dir) SyncAll() error { return unix.Syncfs(d.fd) }
