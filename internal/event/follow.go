package event

import (
	"errors"
	"io"
	"os"
	"time"
)

// followInterval is how often a Follower looks for more.
const followInterval = 100 * time.Millisecond

// Follower reads a log without end, as `tail -F` does. It goes on with the new file once the log is rotated.
type Follower struct {
	// idle is called before each read that may have to wait.
	idle func() error

	file *os.File
	// previous is the file before the last rotation. A run may still add a line to it.
	previous *os.File
}

// Follow takes over a log that is open for reading. idle is where the caller flushes its output.
func Follow(file *os.File, idle func() error) *Follower { return &Follower{idle: idle, file: file} }

// Read waits until there is something to read. It returns io.EOF only at the end of a pipe.
func (f *Follower) Read(into []byte) (int, error) {
	for {
		if f.previous != nil {
			if n, _ := f.previous.Read(into); n > 0 {
				return n, nil
			}
		}
		if err := f.idle(); err != nil {
			return 0, err
		}
		n, err := f.file.Read(into)
		if n > 0 || !errors.Is(err, io.EOF) {
			return n, err
		}
		if err := f.followRotation(); err != nil {
			return 0, err
		}
		time.Sleep(followInterval)
	}
}

func (f *Follower) followRotation() error {
	current, err := f.file.Stat()
	if err != nil {
		return err
	}
	if !current.Mode().IsRegular() {
		return io.EOF
	}
	if offset, err := f.file.Seek(0, io.SeekCurrent); err == nil && offset > current.Size() {
		_, err = f.file.Seek(0, io.SeekStart) // it was truncated
		return err
	}
	named, err := os.Stat(f.file.Name())
	if err != nil || os.SameFile(current, named) || !named.Mode().IsRegular() {
		return nil // the new file may not be there yet
	}
	next, err := os.Open(f.file.Name())
	if err != nil {
		return err
	}
	f.previous.Close()
	f.previous = f.file
	f.file = next
	return nil
}
