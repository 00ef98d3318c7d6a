package fsutil

import (
	"errors"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

const folderFlags = searchOnly | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC

// MkdirAllNoFollow opens a folder for the *at calls, and creates what is missing of
// its path. It fails at any link.
func MkdirAllNoFollow(path string) (int, error) {
	folder, err := unix.Open("/", folderFlags, 0)
	if err != nil {
		return -1, err
	}
	for name := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		child, err := openOrMkdir(folder, name)
		unix.Close(folder)
		if err != nil {
			return -1, err
		}
		folder = child
	}
	return folder, nil
}

func openOrMkdir(parent int, name string) (int, error) {
	folder, err := unix.Openat(parent, name, folderFlags, 0)
	if !errors.Is(err, unix.ENOENT) {
		return folder, err
	}
	if err := unix.Mkdirat(parent, name, 0o700); err != nil && !errors.Is(err, unix.EEXIST) {
		return -1, err
	}
	return unix.Openat(parent, name, folderFlags, 0)
}

// InParentNoFollow calls use with the folder and the last element of a canonical path. It fails at any link on the way.
func InParentNoFollow(canonical string, use func(folder int, base string) error) error {
	folder, err := unix.Open("/", folderFlags, 0)
	if err != nil {
		return err
	}
	for name := range strings.FieldsFuncSeq(path.Dir(canonical), func(r rune) bool { return r == '/' }) {
		child, err := unix.Openat(folder, name, folderFlags, 0)
		unix.Close(folder)
		if err != nil {
			return err
		}
		folder = child
	}
	defer unix.Close(folder)
	return use(folder, path.Base(canonical))
}

// OpenNoFollow opens a regular file for reading. It fails at any link, and does not wait at a FIFO.
func OpenNoFollow(path string) (*os.File, error) {
	const fileFlags = unix.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	var fd int
	err := InParentNoFollow(path, func(folder int, base string) (err error) {
		fd, err = unix.Openat(folder, base, fileFlags, 0)
		return err
	})
	if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		unix.Close(fd)
		return nil, errors.New("it is not a regular file")
	}
	return os.NewFile(uintptr(fd), path), nil
}
