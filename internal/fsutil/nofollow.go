package fsutil

import (
	"errors"
	"os"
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

// OpenNoFollow opens a regular file for reading. It fails at any link, and does not wait at a FIFO.
func OpenNoFollow(path string) (*os.File, error) {
	const fileFlags = unix.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	fd, err := unix.Open("/", folderFlags, 0)
	if err != nil {
		return nil, err
	}
	names := strings.Split(strings.TrimPrefix(path, "/"), "/")
	for i, name := range names {
		flags := folderFlags
		if i == len(names)-1 {
			flags = fileFlags
		}
		child, err := unix.Openat(fd, name, flags, 0)
		unix.Close(fd)
		if err != nil {
			return nil, err
		}
		fd = child
	}
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		unix.Close(fd)
		return nil, errors.New("it is not a regular file")
	}
	return os.NewFile(uintptr(fd), path), nil
}
