package profiles

import (
	"errors"
	"os"
	"path"
	"strconv"

	"golang.org/x/sys/unix"
)

// open is os.Open, but also takes a /dev/fd path that is a socket, as Node's pipes are. Linux cannot open that by
// its name, so the descriptor is duplicated.
func open(file string) (*os.File, error) {
	opened, err := os.Open(file)
	if !errors.Is(err, unix.ENXIO) || !isDescriptor(file) {
		return opened, err
	}
	number, _ := strconv.Atoi(path.Base(file)) // 0 for /dev/stdin
	fd, failure := unix.FcntlInt(uintptr(number), unix.F_DUPFD_CLOEXEC, 3)
	if failure != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), file), nil
}
