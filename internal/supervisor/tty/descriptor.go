package tty

import (
	"time"

	"golang.org/x/sys/unix"
)

// Is reports whether a descriptor is a terminal.
func Is(fd int) bool {
	_, err := unix.IoctlGetTermios(fd, getModes)
	return err == nil
}

func foregroundGroup(fd int) (int, error) {
	group, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP)
	return int(int32(group)), err
}

// waitReadable uses select where it can, since poll does not work on macOS's terminals.
func waitReadable(fd int, wait time.Duration) bool {
	if fd >= unix.FD_SETSIZE {
		n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(wait.Milliseconds()))
		return n > 0
	}
	var set unix.FdSet
	set.Set(fd)
	timeout := unix.NsecToTimeval(wait.Nanoseconds())
	n, _ := unix.Select(fd+1, &set, nil, nil, &timeout)
	return n > 0
}

// IsControlling reports whether a descriptor is this process's controlling terminal.
func IsControlling(fd int) bool {
	_, err := foregroundGroup(fd)
	return err == nil
}
