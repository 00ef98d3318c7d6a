package fsutil

import (
	"errors"
	"io"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

const folderFlags = searchOnly | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC

// MkdirAllNoFollow opens a folder for the *at calls, and creates what is missing of
// its path. It fails at any link.
func MkdirAllNoFollow(path string) (int, error) { return descend(path, openOrMkdir) }

// descend opens the folder at an absolute path, one name at a time.
func descend(path string, open func(parent int, name string) (int, error)) (int, error) {
	folder, err := unix.Open("/", folderFlags, 0)
	if err != nil {
		return -1, err
	}
	for name := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		child, err := open(folder, name)
		unix.Close(folder)
		if err != nil {
			return -1, err
		}
		folder = child
	}
	return folder, nil
}

func openFolder(parent int, name string) (int, error) {
	return unix.Openat(parent, name, folderFlags, 0)
}

func openOrMkdir(parent int, name string) (int, error) {
	folder, err := openFolder(parent, name)
	if !errors.Is(err, unix.ENOENT) {
		return folder, err
	}
	if err := unix.Mkdirat(parent, name, 0o700); err != nil && !errors.Is(err, unix.EEXIST) {
		return -1, err
	}
	return openFolder(parent, name)
}

// InParentNoFollow calls use with the folder and the last element of a canonical path. It fails at any link on the way.
func InParentNoFollow(canonical string, use func(folder int, base string) error) error {
	folder, err := descend(path.Dir(canonical), openFolder)
	if err != nil {
		return err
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

// ReadNoFollow returns the first limit bytes of a file that OpenNoFollow can open.
func ReadNoFollow(path string, limit int64) ([]byte, error) {
	file, err := OpenNoFollow(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}
