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
	"github.com/carrel-sandbox/carrel/internal/fsutil"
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
	// Once started, a relay has either an output, or the other two.
	output    *fsutil.Copy
	copied    int64
	inputDone chan struct{}
}

func (s *Set) relayFile(f openFile) error {
	file, err := duplicate(f)
	if err != nil {
		return err
	}
	r := &relay{file: file, stat: f.stat, offset: -1}
	if f.writes() && f.number != 0 {
		r.to = file
		return s.addRelay(f.number, r)
	}
	r.from = file
	if offset, err := file.Seek(0, io.SeekCurrent); err == nil {
		r.offset = offset
		r.from = io.NewSectionReader(file, offset, math.MaxInt64-offset)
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
	if r.to != nil {
		r.output = fsutil.StartCopy(r.to, r.outer)
		return
	}
	r.inputDone = make(chan struct{})
	go func() {
		defer close(r.inputDone)
		defer r.outer.Close()
		r.copied, _ = io.Copy(r.outer, r.from) // the command need not read it all
	}()
}

// finish returns the pipe if some process can still write to it.
func (r *relay) finish() (stillOpen *os.File, err error) {
	defer r.file.Close()
	defer r.inner.Close()
	if r.output != nil {
		return finishOutput(r.output)
	}
	r.outer.Close()
	if r.inputDone == nil || !r.seeks() {
		return nil, nil
	}
	// What the command left unread is for the next reader, as in `while read`.
	<-r.inputDone
	unread := fsutil.Unread(r.inner)
	_, err = r.file.Seek(r.offset+max(0, r.copied-unread), io.SeekStart) // the command can add to the pipe
	return nil, err
}

func finishOutput(output *fsutil.Copy) (stillOpen *os.File, err error) {
	stillOpen, err = output.Finish()
	if err != nil {
		err = fmt.Errorf("some of the command's output was lost: %w", err)
	}
	return stillOpen, err
}
