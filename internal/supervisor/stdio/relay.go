package stdio

import (
	"fmt"
	"io"
	"math"
	"os"
	"reflect"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
)

// relay copies between a stream of the caller's and a pipe of the command's.
// One of from and to is set.
type relay struct {
	from io.Reader
	to   io.Writer
	// file is the relay's own copy of the caller's file, if the stream is one.
	file *os.File
	stat unix.Stat_t
	// offset is where a seekable input stood at the start, and otherwise -1.
	offset int64

	inner, outer *os.File
	copied       int64
	done         chan error
}

func (s *Set) relayFile(f openFile) error {
	file, err := duplicate(f)
	if err != nil {
		return err
	}
	r := &relay{file: file, stat: f.stat, offset: -1}
	if f.writes() && f.number != 0 {
		r.to = file
	} else if r.offset, err = file.Seek(0, io.SeekCurrent); err == nil {
		r.from = io.NewSectionReader(file, r.offset, math.MaxInt64-r.offset)
	} else {
		r.from, r.offset = file, -1
	}
	return s.addRelay(f.number, r)
}

// sharesOutput is true after 2>&1. One pipe then serves both, to keep their order.
func (r *relay) sharesOutput(other *relay) bool {
	switch {
	case r.to == nil || other.to == nil:
		return false
	case r.file != nil && other.file != nil:
		return r.stat.Dev == other.stat.Dev && r.stat.Ino == other.stat.Ino
	}
	return reflect.ValueOf(r.to).Comparable() && r.to == other.to
}

func (s *Set) addRelay(number int, r *relay) error {
	if i := slices.IndexFunc(s.relays, r.sharesOutput); i >= 0 {
		r.file.Close()
		r = s.relays[i]
	} else if err := r.openPipe(); err != nil {
		r.file.Close()
		return fmt.Errorf("cannot be relayed: %w", err)
	} else {
		s.relays = append(s.relays, r)
	}
	s.Files = append(s.Files, backend.File{Number: number, HostFD: int(r.inner.Fd())})
	return nil
}

func (r *relay) openPipe() (err error) {
	if r.from != nil {
		r.inner, r.outer, err = os.Pipe()
	} else {
		r.outer, r.inner, err = os.Pipe()
	}
	return err
}

func (r *relay) seeks() bool { return r.file != nil && r.offset >= 0 }

func (r *relay) start() {
	if !r.seeks() {
		r.inner.Close()
	}
	r.done = make(chan error, 1)
	go func() {
		defer r.outer.Close()
		var err error
		if r.from != nil {
			r.copied, _ = io.Copy(r.outer, r.from) // the command need not read it all
		} else {
			// A read that empties the pipe holds whole writes, so appended lines stay whole.
			const pipeSize = 64 << 10
			_, err = io.CopyBuffer(struct{ io.Writer }{r.to}, struct{ io.Reader }{r.outer}, make([]byte, pipeSize))
		}
		r.done <- err
	}()
}

func (r *relay) finish() (err error) {
	defer r.file.Close()
	defer r.inner.Close()
	switch {
	case r.done != nil && r.to != nil:
		if err := <-r.done; err != nil {
			return fmt.Errorf("some of the command's output was lost: %w", err)
		}
	case r.done != nil && r.seeks():
		// What the command left unread is for the next reader, as in `while read`.
		r.outer.Close()
		<-r.done
		unread, _ := io.Copy(io.Discard, r.inner)
		_, err = r.file.Seek(r.offset+max(0, r.copied-unread), io.SeekStart) // the command can add to the pipe
	default:
		r.outer.Close()
	}
	return err
}
