package fsutil

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// ContinueOnInput makes the kernel send SIGCONT to this process when a non-blocking socket becomes readable.
// If that fails, a stopped process stays so until its shell continues it.
func ContinueOnInput(socket syscall.Conn, on bool) {
	flags := unix.O_NONBLOCK
	if on {
		flags |= unix.O_ASYNC
	}
	_ = WithFD(socket, func(fd int) error {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETOWN, unix.Getpid())
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETSIG, int(unix.SIGCONT))
		_, err := unix.FcntlInt(uintptr(fd), unix.F_SETFL, flags)
		return err
	})
}
