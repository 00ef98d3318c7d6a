package tree

import (
	"os"

	"golang.org/x/sys/unix"
)

const searchOnly = unix.O_RDONLY

func chmodNoFollow(parent int, name string, mode uint32) error {
	return unix.Fchmodat(parent, name, mode, unix.AT_SYMLINK_NOFOLLOW)
}

func renameNoReplace(from int, name string, to int, newName string) error {
	return unix.RenameatxNp(from, name, to, newName, unix.RENAME_EXCL)
}

// Exchange swaps two paths in one step.
func Exchange(a, b string) error { return unix.RenamexNp(a, b, unix.RENAME_SWAP) }

// MakeWhiteout fails, as macOS has no overlays.
func (d *Dir) MakeWhiteout(string) error { return unix.ENOTSUP }

// makeFIFO leaves the FIFO out, as macOS can make one only by a path that might be swapped. It holds no data.
func (d *Dir) makeFIFO(string, uint32) error { return nil }

// clone makes a file that shares source's blocks, where the file system can. It returns the new file either way.
func (d *Dir) clone(source *os.File, name string) (file *os.File, cloned bool, err error) {
	if unix.Fclonefileat(int(source.Fd()), d.fd, name, 0) == nil {
		file, _, err = d.File(name)
		return file, true, err
	}
	file, err = d.Create(name)
	return file, false, err
}

// SyncAll has all file systems written to the disk.
func (d *Dir) SyncAll() error { return unix.Sync() }
