package rename

import (
	"crypto/rand"
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/workspace/draft/tree"
)

// openFolder never leaves the mount that it starts in.
func openFolder(parent int, path string) (int, error) {
	return open(parent, path, unix.O_PATH|unix.O_DIRECTORY)
}

func open(parent int, path string, flags uint64) (int, error) {
	return unix.Openat2(parent, path, &unix.OpenHow{
		Flags:   flags | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV,
	})
}

// recreate replaces a folder by a new one with the same contents. After a failure they are back in the old one.
func recreate(parent int, name string) error {
	temporary := ".carrel-rename-" + rand.Text()
	if err := moveFolder(parent, name, parent, temporary, 0); err != nil {
		return err
	}
	return unix.Renameat2(parent, temporary, parent, name, unix.RENAME_NOREPLACE)
}

// moveFolder makes newName, moves the contents of name to it one by one, and removes name.
func moveFolder(parent int, name string, newParent int, newName string, depth int) error {
	if depth == tree.MaxDepth {
		return tree.ErrTooDeep
	}
	old, err := open(parent, name, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	listed := os.NewFile(uintptr(old), name)
	defer listed.Close()
	var stat unix.Stat_t
	if err := unix.Fstat(old, &stat); err != nil {
		return err
	}
	names, err := listed.Readdirnames(-1)
	if err != nil {
		return err
	}
	if err := unix.Mkdirat(newParent, newName, 0o700); err != nil {
		return err
	}
	created, err := open(newParent, newName, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer unix.Close(created)

	err = unix.Fchmod(old, stat.Mode|0o700) // a read-only folder can be renamed too
	moved := 0
	for ; moved < len(names) && err == nil; moved++ {
		err = move(old, created, names[moved], depth)
	}
	if err == nil {
		err = unix.Unlinkat(parent, name, unix.AT_REMOVEDIR)
	}
	if err == nil {
		restore(created, &stat)
		return nil
	}
	for _, each := range names[:moved] {
		_ = move(created, old, each, depth) // what cannot go back stays in the draft, under the new name
	}
	restore(old, &stat)
	_ = unix.Unlinkat(newParent, newName, unix.AT_REMOVEDIR)
	return err
}

func move(from, to int, name string, depth int) error {
	// The kernel refuses to rename a mount point only for a process in the mount's own namespace. The
	// supervisor is not, and would carry off the file that a denial covers.
	fd, err := open(from, name, unix.O_PATH|unix.O_NOFOLLOW)
	if err != nil {
		return err
	}
	unix.Close(fd)
	err = unix.Renameat2(from, name, to, name, unix.RENAME_NOREPLACE)
	// EACCES is for a folder that is read-only, whose entry ".." cannot change.
	if errors.Is(err, unix.EXDEV) || errors.Is(err, unix.EACCES) {
		return moveFolder(from, name, to, name, depth+1)
	}
	return err
}

// restore gives a folder the mode and the times that it had. They are not worth failing for.
func restore(folder int, like *unix.Stat_t) {
	_ = unix.UtimesNanoAt(folder, ".", []unix.Timespec{like.Atim, like.Mtim}, unix.AT_SYMLINK_NOFOLLOW)
	_ = unix.Fchmod(folder, like.Mode&0o7777)
}
