// Package tree reads, copies and removes folders that someone hostile filled, and may still be changing.
//
// Every name is opened from its parent's descriptor, and no symlink is followed. So whatever is renamed
// or replaced meanwhile, nothing outside the folder is read or written.
package tree

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
)

// MaxDepth bounds how many folders deep a walk goes, since each level holds a descriptor.
const MaxDepth = 4096

// ErrTooDeep is the error of a walk that reached MaxDepth.
var ErrTooDeep = fmt.Errorf("folders are nested more than %d deep", MaxDepth)

const openFlags = unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_CLOEXEC | unix.O_NONBLOCK | unix.O_NOCTTY

// Dir is an open folder. A nil Dir is an empty one.
type Dir struct {
	fd int
	// own means that the tree is carrel's, so a mode that shuts its owner out may be lifted for a moment.
	own bool
	// lifted means that Close must put mode back.
	lifted bool
	mode   uint32
}

// OpenHost opens one of the user's folders by its canonical path. No part of the path may be a symlink.
func OpenHost(path string) (*Dir, error) {
	fd, err := openCanonical(path)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return &Dir{fd: fd}, nil
}

// OpenOwn opens a folder of carrel's own, above which nothing is hostile. Files and folders in it can
// be read whatever their modes.
func OpenOwn(path string) (*Dir, error) {
	dir, err := (&Dir{fd: unix.AT_FDCWD, own: true}).Dir(path)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return dir, nil
}

// FD returns the descriptor, for the *at calls.
func (d *Dir) FD() int { return d.fd }

// Close closes the folder.
func (d *Dir) Close() {
	if d == nil {
		return
	}
	if d.lifted {
		_ = unix.Fchmod(d.fd, d.mode) // at worst the owner can still read it
	}
	unix.Close(d.fd)
}

// Dir opens the folder called name.
func (d *Dir) Dir(name string) (*Dir, error) {
	child := &Dir{own: d.own}
	if d.own {
		child.mode, child.lifted = d.lift(name, Folder, 0o500)
	}
	var err error
	child.fd, err = unix.Openat(d.fd, name, openFlags|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	return child, nil
}

// lift gives the owner the rights to name, if they are missing, and returns the mode that it had.
func (d *Dir) lift(name string, kind Kind, rights uint32) (mode uint32, lifted bool) {
	info, err := d.Stat(name)
	if err != nil || info.Kind != kind || info.Mode&rights == rights {
		return 0, false
	}
	return info.Mode, chmodNoFollow(d.fd, name, info.Mode|rights) == nil
}

// At calls use with the folder that holds a relative path, and the path's last name.
func (d *Dir) At(path string, use func(parent *Dir, name string) error) error {
	parent := d
	for {
		name, rest, deeper := strings.Cut(path, "/")
		if name == "" || name == ".." || name == "." && parent != d {
			return unix.EINVAL
		}
		if !deeper {
			return use(parent, name)
		}
		child, err := parent.Dir(name)
		if err != nil {
			return err
		}
		defer child.Close()
		parent, path = child, rest
	}
}

// Names lists the folder, in order.
func (d *Dir) Names() ([]string, error) {
	if d == nil {
		return nil, nil
	}
	fd, err := unix.Openat(d.fd, ".", openFlags|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	folder := os.NewFile(uintptr(fd), "folder")
	defer folder.Close()
	names, err := folder.Readdirnames(-1)
	if Gone(err) {
		return nil, nil
	}
	slices.Sort(names)
	return names, err
}

// Stat describes name. That it is absent is no error.
func (d *Dir) Stat(name string) (Info, error) {
	if d == nil {
		return Info{}, nil
	}
	var stat unix.Stat_t
	err := unix.Fstatat(d.fd, name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	if errors.Is(err, unix.ENOENT) {
		return Info{}, nil
	} else if err != nil {
		return Info{}, err
	}
	return infoOf(&stat), nil
}

// StatPath is Stat for a relative path. What lies beneath a file or a symlink is absent.
func (d *Dir) StatPath(path string) (info Info, err error) {
	err = d.At(path, func(parent *Dir, name string) error {
		info, err = parent.Stat(name)
		return err
	})
	if Gone(err) {
		return Info{}, nil
	}
	return info, err
}

var errNotRegular = errors.New("it is no longer a regular file")

// Gone reports whether an error means that a name was removed, or now stands for another kind of thing.
func Gone(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) ||
		errors.Is(err, unix.ENXIO) || errors.Is(err, errNotRegular)
}

// File opens the regular file called name. It does not wait at a FIFO.
func (d *Dir) File(name string) (*os.File, Info, error) {
	fd, err := unix.Openat(d.fd, name, openFlags, 0)
	if errors.Is(err, unix.EACCES) && d.own {
		if mode, lifted := d.lift(name, File, 0o400); lifted {
			fd, err = unix.Openat(d.fd, name, openFlags, 0)
			_ = chmodNoFollow(d.fd, name, mode) // at worst the owner can still read it
		}
	}
	if err != nil {
		return nil, Info{}, err
	}
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || infoOf(&stat).Kind != File {
		unix.Close(fd)
		return nil, Info{}, errNotRegular
	}
	return os.NewFile(uintptr(fd), name), infoOf(&stat), nil
}

// FileAt is File for a relative path.
func (d *Dir) FileAt(path string) (file *os.File, info Info, err error) {
	err = d.At(path, func(parent *Dir, name string) (err error) {
		file, info, err = parent.File(name)
		return err
	})
	return file, info, err
}

// Create makes a new regular file, which only its owner can use.
func (d *Dir) Create(name string) (*os.File, error) {
	fd, err := unix.Openat(d.fd, name, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

// ReadlinkAt is Readlink for a relative path.
func (d *Dir) ReadlinkAt(path string) (text string, err error) {
	err = d.At(path, func(parent *Dir, name string) (err error) {
		text, err = parent.Readlink(name)
		return err
	})
	return text, err
}

// Readlink returns the text of the symlink called name.
func (d *Dir) Readlink(name string) (string, error) {
	text, err := fsutil.ReadlinkAt(d.fd, name)
	if errors.Is(err, unix.EINVAL) {
		return "", unix.ENOENT // the link is gone, and something else has its name
	}
	return text, err
}

// Chmod sets the mode of name, which must not be a symlink.
func (d *Dir) Chmod(name string, mode uint32) error { return chmodNoFollow(d.fd, name, mode) }

// Move renames name to newName in another folder, and fails if something is there.
func (d *Dir) Move(name string, to *Dir, newName string) error {
	err := renameNoReplace(d.fd, name, to.fd, newName)
	if !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOTSUP) {
		return err
	}
	// Some file systems, such as NFS, only have the plain rename.
	if info, err := to.Stat(newName); err != nil || info.Kind != Absent {
		return unix.EEXIST
	}
	return unix.Renameat(d.fd, name, to.fd, newName)
}

// SameMount reports whether files can be renamed from one folder to the other.
func (d *Dir) SameMount(other *Dir) bool {
	var first, second unix.Stat_t
	if unix.Fstat(d.fd, &first) != nil || unix.Fstat(other.fd, &second) != nil || first.Dev != second.Dev {
		return false
	}
	// Linux compares the mounts before it objects to the names.
	return !errors.Is(unix.Renameat(d.fd, ".", other.fd, "."), unix.EXDEV)
}

// Join appends a name to a relative path, where "" is the top.
func Join(path, name string) string {
	if path == "" {
		return name
	}
	return path + "/" + name
}

// Parent undoes Join.
func Parent(path string) string { return path[:max(0, strings.LastIndexByte(path, '/'))] }

func openCanonical(path string) (int, error) {
	fd, err := unix.Open("/", searchOnly|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	for name := range strings.SplitSeq(strings.TrimPrefix(path, "/"), "/") {
		parent := fd
		fd, err = unix.Openat(parent, name, searchOnly|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		unix.Close(parent)
		if err != nil {
			return -1, err
		}
	}
	defer unix.Close(fd)
	return unix.Openat(fd, ".", openFlags|unix.O_DIRECTORY, 0)
}
