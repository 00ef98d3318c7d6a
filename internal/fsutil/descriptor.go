package fsutil

import "syscall"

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
