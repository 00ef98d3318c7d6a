package fsutil

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Copy relays what is written to a pipe or a terminal. Unlike io.Copy it can
// be finished while some process in the background still holds the other end.
type Copy struct {
	to   io.Writer
	from *os.File
	done chan struct{}
	// These are valid once done is closed.
	interrupted bool
	err         error
}

// pipeSize lets one read empty a pipe. It then splits no write, so lines that are appended to a file stay whole.
const pipeSize = 64 << 10

var buffers = sync.Pool{New: func() any { return new([pipeSize]byte) }}

// StartCopy takes over from, which must be non-blocking. If a write fails, from
// is closed, so that its writers get SIGPIPE as they would have from to.
func StartCopy(to io.Writer, from *os.File) *Copy {
	c := &Copy{to: to, from: from, done: make(chan struct{})}
	go func() {
		defer close(c.done)
		c.interrupted = errors.Is(c.relay(true), os.ErrDeadlineExceeded)
		if c.err != nil {
			from.Close()
		}
	}()
	return c
}

// Finish relays what has been written so far. It returns from if more may come, and otherwise closes it.
func (c *Copy) Finish() (stillOpen *os.File, err error) {
	_ = c.from.SetReadDeadline(time.Unix(1, 0)) // it fails only if the copy has ended
	<-c.done
	_ = c.from.SetReadDeadline(time.Time{})
	if c.interrupted && c.relay(false) == nil {
		return c.from, nil
	}
	c.from.Close()
	return nil, c.err
}

// relay copies until the input ends or fails, and returns why. Without wait, it returns nil once the input is empty.
func (c *Copy) relay(wait bool) error {
	raw, err := c.from.SyscallConn()
	if err != nil {
		return err
	}
	// No pipe holds more than this, so a busy writer in the background cannot keep Finish going.
	const maxPipeSize = 1 << 20
	for relayed := 0; wait || relayed <= maxPipeSize; {
		// An idle relay holds no buffer, as there may be thousands.
		var buffer *[pipeSize]byte
		var size int
		var readErr error
		err := raw.Read(func(fd uintptr) (done bool) {
			buffer, _ = buffers.Get().(*[pipeSize]byte)
			size, readErr = unix.Read(int(fd), buffer[:])
			if size <= 0 {
				buffers.Put(buffer)
			}
			return !wait || !errors.Is(readErr, unix.EAGAIN)
		})
		switch {
		case err != nil:
			return err
		case errors.Is(readErr, unix.EAGAIN):
			return nil
		case size <= 0: // a terminal gives EIO where a pipe gives 0
			return io.EOF
		}
		_, c.err = c.to.Write(buffer[:size])
		buffers.Put(buffer)
		if c.err != nil {
			return c.err
		}
		relayed += size
	}
	return nil
}

// Unread returns how many bytes wait in a pipe.
func Unread(pipe *os.File) int64 {
	var count int
	_ = WithFD(pipe, func(fd int) (err error) { // a closed pipe holds none
		count, err = unix.IoctlGetInt(fd, bytesToRead)
		return err
	})
	return int64(int32(count))
}
