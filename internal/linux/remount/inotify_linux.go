package remount

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// inotifier is the notifier for gVisor, which has no dnotify.
type inotifier struct {
	fd, stop int
	events   [4096]byte
}

func newInotifier(stop int) (*inotifier, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	return &inotifier{fd: fd, stop: stop}, err
}

func (n *inotifier) watch(folder int) error {
	_, err := unix.InotifyAddWatch(n.fd, fmt.Sprint("/proc/self/fd/", folder), unix.IN_CREATE|unix.IN_MOVED_TO)
	return err
}

// wait does not tell the folders apart.
func (n *inotifier) wait() (changed map[int]bool, stopped bool, err error) {
	polled := []unix.PollFd{{Fd: int32(n.stop), Events: unix.POLLIN}, {Fd: int32(n.fd), Events: unix.POLLIN}}
	// gVisor tells nothing of what is changed from outside it, so every folder is also looked at now and then.
	const milliseconds = 250
	if _, err := unix.Poll(polled, milliseconds); err != nil && !errors.Is(err, unix.EINTR) {
		return nil, false, err
	}
	// Whatever does not fit causes another round.
	_, _ = unix.Read(n.fd, n.events[:])
	return map[int]bool{anyFolder: true}, polled[0].Revents != 0, nil
}

func (n *inotifier) close() { unix.Close(n.fd) }
