package tree

import (
	"crypto/rand"
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"
)

// removalDepth is how many descriptors a removal holds at most.
const removalDepth = 64

// Remove deletes a folder of carrel's own, however deep it is and whatever its modes. That it is
// absent is no error.
func Remove(path string) error {
	if err := (&Dir{fd: unix.AT_FDCWD}).Remove(path); err != nil {
		return &fs.PathError{Op: "remove", Path: path, Err: err}
	}
	return nil
}

// Remove is like the function, for a name in d.
func (d *Dir) Remove(name string) error { return remove(d, name, nil, 0) }

// remove moves what lies too deep to top, where the next pass finds it.
func remove(parent *Dir, name string, top *Dir, depth int) error {
	info, err := parent.Stat(name)
	if err != nil || info.Kind == Absent {
		return err
	}
	if info.Kind != Folder {
		return unix.Unlinkat(parent.fd, name, 0)
	}
	if unix.Unlinkat(parent.fd, name, unix.AT_REMOVEDIR) == nil {
		return nil
	}
	parent.lift(name, Folder, 0o700)
	if depth == removalDepth {
		return unix.Renameat(parent.fd, name, top.fd, rand.Text())
	}
	dir, err := parent.Dir(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	if top == nil {
		top = dir
	}
	for {
		names, err := dir.Names()
		for i := 0; i < len(names) && err == nil; i++ {
			err = remove(dir, names[i], top, depth+1)
		}
		if err != nil {
			return err
		}
		err = unix.Unlinkat(parent.fd, name, unix.AT_REMOVEDIR)
		if !errors.Is(err, unix.ENOTEMPTY) || len(names) == 0 {
			return err
		}
	}
}
