package fsutil

import (
	"errors"

	"golang.org/x/sys/unix"
)

// OpenInRoot opens a path with O_PATH as if the folder root were "/". It follows symlinks, but not those of /proc.
func OpenInRoot(root int, path string, flags int) (fd int, err error) {
	how := &unix.OpenHow{
		Flags:   uint64(unix.O_PATH | unix.O_CLOEXEC | flags),
		Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS,
	}
	// At a "..", the kernel gives up with EAGAIN if anything on the machine has been renamed or mounted meanwhile.
	const attempts = 1000
	for range attempts {
		fd, err = unix.Openat2(root, path, how)
		if !errors.Is(err, unix.EAGAIN) {
			break
		}
	}
	return fd, err
}
