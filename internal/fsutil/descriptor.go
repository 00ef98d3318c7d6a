package fsutil

import (
	"os"
	"strconv"
	"syscall"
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
