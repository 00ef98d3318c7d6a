package event

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
)

// Descriptor returns N if path is /dev/fd/N or another name for it.
func Descriptor(path string) (int, bool) {
	if fd, ok := map[string]int{"/dev/stdout": 1, "/dev/stderr": 2}[path]; ok {
		return fd, true
	}
	number := strings.TrimPrefix(path, "/dev/fd/")
	number = strings.TrimPrefix(number, "/proc/self/fd/")
	fd, err := strconv.ParseUint(number, 10, 31)
	return int(fd), err == nil
}

// Open opens a descriptor's name or a canonical path for appending. It creates
// missing folders, and follows no link: an agent may have planted one.
func Open(path string) (*os.File, error) {
	open := openFile
	if _, ok := Descriptor(path); ok {
		open = openDescriptor
	}
	fd, err := open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot open the log %s: %w", path, err)
	}
	return os.NewFile(uintptr(fd), path), nil
}

// openDescriptor duplicates, since a socket cannot be opened by its name.
func openDescriptor(path string) (int, error) {
	fd, _ := Descriptor(path)
	if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0); err != nil || flags&unix.O_ACCMODE == unix.O_RDONLY {
		return -1, errors.New("that descriptor is not open for writing")
	}
	return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3)
}

func openFile(path string) (int, error) {
	folder, err := fsutil.MkdirAllNoFollow(filepath.Dir(path))
	if err != nil {
		return -1, err
	}
	defer unix.Close(folder)
	const safely = unix.O_NOFOLLOW | unix.O_CLOEXEC | unix.O_NOCTTY
	// Non-blocking, so that a planted FIFO gives an error and not a hang.
	fd, err := unix.Openat(folder, filepath.Base(path), unix.O_WRONLY|unix.O_APPEND|unix.O_CREAT|unix.O_NONBLOCK|safely, 0o600)
	if errors.Is(err, unix.ENXIO) {
		err = errors.New("it is a FIFO that no one reads, or a socket; start its reader first, or remove it")
	}
	return fd, err
}
