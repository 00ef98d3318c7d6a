package stdio

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/fsutil"
)

// virtualTerminal puts two streams in the place of a keyboard and a screen.
type virtualTerminal struct {
	keys   io.Reader
	screen io.Writer
	size   unix.Winsize

	master *os.File
	output *fsutil.Copy
}

// OpenVirtual gives the command a terminal as its three standard descriptors. keys and screen may be nil.
func OpenVirtual(keys io.Reader, screen io.Writer, rows, columns uint16) *Set {
	if screen == nil {
		screen = io.Discard
	}
	s := &Set{virtual: &virtualTerminal{keys: keys, screen: screen, size: unix.Winsize{Row: rows, Col: columns}}}
	for number := range 3 {
		s.Files = append(s.Files, backend.File{Number: number, Source: backend.Terminal})
	}
	return s
}

func (v *virtualTerminal) attach(master *os.File) error {
	v.master = master
	v.output = fsutil.StartCopy(v.screen, master)
	if v.keys != nil {
		// A terminal has no end of input. The caller sends Ctrl-D for that.
		go func() { _, _ = io.Copy(master, v.keys) }()
	}
	return v.resize(v.size)
}

func (v *virtualTerminal) resize(size unix.Winsize) error {
	return fsutil.WithFD(v.master, func(fd int) error { return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &size) })
}

func (v *virtualTerminal) finish() (stillOpen *os.File, err error) {
	if v.output == nil {
		return nil, nil
	}
	return finishOutput(v.output)
}

// Resize sets the size of a terminal from OpenVirtual, which makes the kernel send SIGWINCH.
func (s *Set) Resize(rows, columns uint16) error {
	if s.virtual == nil {
		return errors.New("the command has no terminal")
	}
	return s.virtual.resize(unix.Winsize{Row: rows, Col: columns})
}
