package fsutil

import (
	"errors"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// WithFD calls use with c's descriptor, which stays open meanwhile. Unlike
// os.File's Fd, it leaves the descriptor non-blocking.
func WithFD(c syscall.Conn, use func(fd int) error) error {
	raw, err := c.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	if err := raw.Control(func(fd uintptr) { failure = use(int(fd)) }); err != nil {
		return err
	}
	return failure
}

// PendingEvents is poll(2) for one descriptor, without waiting. A hang-up or an error is reported even if not wanted.
func PendingEvents(fd int, wanted int16) int16 {
	polled := []unix.PollFd{{Fd: int32(fd), Events: wanted}}
	for {
		if _, err := unix.Poll(polled, 0); !errors.Is(err, unix.EINTR) {
			return polled[0].Revents
		}
	}
}

// OpenDescriptors returns the numbers of this process's descriptors. One of them was only open for the listing.
func OpenDescriptors() ([]int, error) {
	folder, err := os.Open("/dev/fd")
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	// Only the names: on macOS ReadDir also stats each entry, which fails for a kqueue.
	names, err := folder.Readdirnames(0)
	numbers := make([]int, len(names))
	for i, name := range names {
		numbers[i], _ = strconv.Atoi(name) // each is a number
	}
	return numbers, err
}
