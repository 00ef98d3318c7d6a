package fsutil

import (
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// MkdirAllNoFollow opens a folder for the *at calls, and creates what is missing of
// its path. It fails at any link.
func MkdirAllNoFollow(path string) (int, error) {
	const flags = searchOnly | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	folder, err := unix.Open("/", flags, 0)
	for name := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		if err != nil {
			break
		}
		parent := folder
		if folder, err = unix.Openat(parent, name, flags, 0); errors.Is(err, unix.ENOENT) {
			if err = unix.Mkdirat(parent, name, 0o700); err == nil || errors.Is(err, unix.EEXIST) {
				folder, err = unix.Openat(parent, name, flags, 0)
			}
		}
		unix.Close(parent)
	}
	return folder, err
}

// OpenNoFollow opens a regular file for reading. It fails at any link, and does not wait at a FIFO.
func OpenNoFollow(path string) (*os.File, error) {
	const always = unix.O_NOFOLLOW | unix.O_CLOEXEC
	fd, err := unix.Open("/", searchOnly|always, 0)
	names := strings.Split(strings.TrimPrefix(path, "/"), "/")
	for i := 0; i < len(names) && err == nil; i++ {
		parent, flags := fd, searchOnly|unix.O_DIRECTORY
		if i == len(names)-1 {
			flags = unix.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY
		}
		fd, err = unix.Openat(parent, names[i], flags|always, 0)
		unix.Close(parent)
	}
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
