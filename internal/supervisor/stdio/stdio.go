// Package stdio decides how each of the caller's streams reaches the command:
// as it is, by way of a private terminal, or through a pipe.
//
// A pipe or a socket is passed as it is. The command can reopen a pipe's other
// end, and can use a socket in the network that it was made in.
package stdio

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/supervisor/tty"
)

// Stream is one descriptor that the command is to get. With no Reader and no
// Writer it is /dev/null. An *os.File in either is used as it was opened.
type Stream struct {
	Number int
	Reader io.Reader
	Writer io.Writer
}

// File returns the stream's file, or nil.
func (s Stream) File() *os.File {
	reader, _ := s.Reader.(*os.File)
	writer, _ := s.Writer.(*os.File)
	return cmp.Or(reader, writer)
}

// Rules say which files the command may be given as they are.
type Rules struct {
	// Passable reports whether the command may do anything to the file at a path anyway.
	Passable func(path string) bool
	// Reopens says that no wall keeps the command from opening a descriptor again, for more.
	Reopens bool
	// OnlyPipes passes no file at all. It is for a command that shares its sandbox: other
	// processes there can take its descriptors, and would keep them after its end.
	OnlyPipes bool
}

// Set is the command's descriptors and the relays behind them.
type Set struct {
	Files []backend.File
	// Terminal is nil if no stream is one.
	Terminal *tty.Terminal

	relays    []*relay
	terminals []openFile
	rules     Rules
	// virtual is set if the streams are behind a terminal that the caller does not have.
	virtual *virtualTerminal
}

// openFile is a descriptor of the caller's.
type openFile struct {
	*os.File
	number, fd, flags int
	stat              unix.Stat_t
}

func (f openFile) is(kind int) bool { return int(f.stat.Mode)&unix.S_IFMT == kind }
func (f openFile) reads() bool      { return f.flags&unix.O_ACCMODE != unix.O_WRONLY }
func (f openFile) writes() bool     { return f.flags&unix.O_ACCMODE != unix.O_RDONLY }

// Open prepares the streams. The caller may close its own once Start has been called.
func Open(streams []Stream, rules Rules) (*Set, error) {
	s := &Set{rules: rules}
	for _, stream := range streams {
		if err := s.add(stream); err != nil {
			_ = s.Close()
			return nil, fmt.Errorf("descriptor %d %w", stream.Number, err)
		}
	}
	if err := s.openTerminal(); err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Set) add(stream Stream) error {
	switch file := stream.File(); {
	case file != nil:
		return s.addFile(stream.Number, file)
	case stream.Reader != nil:
		return s.addRelay(stream.Number, &relay{from: stream.Reader})
	case stream.Writer != nil:
		return s.addRelay(stream.Number, &relay{to: stream.Writer})
	}
	s.Files = append(s.Files, backend.File{Number: stream.Number, Source: backend.Null})
	return nil
}

func (s *Set) addFile(number int, file *os.File) error {
	f := openFile{File: file, number: number, fd: int(file.Fd())}
	var err error
	f.flags, err = unix.FcntlInt(uintptr(f.fd), unix.F_GETFL, 0)
	if err == nil {
		err = unix.Fstat(f.fd, &f.stat)
	}
	passed := backend.File{Number: number, HostFD: f.fd, OpenFlags: f.flags}
	switch {
	case err != nil:
		return fmt.Errorf("cannot be used: %w", err)
	case f.is(unix.S_IFDIR), f.flags&pathOnly != 0:
		return errFolder
	case f.is(unix.S_IFCHR) && isNull(f):
		// Through the host's own node, root could chmod /dev/null for everyone.
		passed.Source = backend.Null
	case f.is(unix.S_IFCHR) && tty.Is(f.fd):
		if len(s.terminals) > 0 && !sameTerminal(s.terminals[0], f) {
			return s.relayFile(f)
		}
		s.terminals = append(s.terminals, f)
		passed.Source = backend.Terminal
	case !s.mayPass(f):
		return s.relayFile(f)
	}
	s.Files = append(s.Files, passed)
	return nil
}

func (s *Set) mayPass(f openFile) bool {
	if s.rules.OnlyPipes {
		return false
	}
	isStorage := f.is(unix.S_IFREG) || f.is(unix.S_IFBLK)
	if !isStorage && (!s.rules.Reopens || !filepath.IsAbs(pathOf(f.fd))) {
		return true
	}
	if f.number > 2 && f.reads() && f.writes() {
		return true // no pipe could take its place
	}
	// Given the file itself, a command could reopen it, chmod it, or clear O_APPEND.
	return f.flags&unix.O_APPEND == 0 && s.rules.Passable(pathOf(f.fd))
}

var errFolder = errors.New("is a folder or a bare path, which would lead out of the sandbox; grant the path instead")

func isNull(f openFile) bool {
	var null unix.Stat_t
	return unix.Stat(os.DevNull, &null) == nil && null.Rdev == f.stat.Rdev
}

// sameTerminal knows that /dev/tty is another name for the controlling terminal.
func sameTerminal(a, b openFile) bool {
	return a.stat.Rdev == b.stat.Rdev || tty.IsControlling(a.fd) && tty.IsControlling(b.fd)
}

func (s *Set) openTerminal() error {
	if len(s.terminals) == 0 {
		return nil
	}
	input, output, standard := s.terminals[0], s.terminals[0], 0
	for _, f := range s.terminals {
		if !input.reads() && f.reads() {
			input = f
		}
		if !output.writes() && f.writes() {
			output = f
		}
		if f.number <= 1 {
			standard++
		}
	}
	in, err := duplicate(input)
	if err != nil {
		return err
	}
	out, err := duplicate(output)
	if err != nil {
		in.Close()
		return err
	}
	s.Terminal = tty.New(in, out, standard == 2)
	return nil
}

func duplicate(f openFile) (*os.File, error) {
	fd, err := unix.FcntlInt(uintptr(f.fd), unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return nil, fmt.Errorf("cannot be duplicated: %w", err)
	}
	return os.NewFile(uintptr(fd), f.Name()), nil
}

// StartsInForeground reports whether the command gets its terminal's keys from the start.
func (s *Set) StartsInForeground() bool {
	return s.virtual != nil || s.Terminal != nil && s.Terminal.StartsInForeground()
}

// Attach takes over the master of the command's private terminal, if it has one, before the command starts.
func (s *Set) Attach(master *os.File, setForeground func(bool)) error {
	var err error
	switch {
	case s.virtual != nil:
		err = s.virtual.attach(master)
	case s.Terminal != nil:
		err = s.Terminal.Attach(master, setForeground)
	}
	if err != nil {
		return fmt.Errorf("cannot set up the private terminal: %w", err)
	}
	return nil
}

// Start starts the relays, once the sandbox holds its own copies of Files.
func (s *Set) Start() {
	for _, r := range s.relays {
		r.start()
	}
}

// Finish relays the output that has been written so far, and restores the terminal. The command
// must have ended. It returns the pipes and terminals that other processes can still write to.
func (s *Set) Finish() (stillOpen []*os.File, err error) {
	keep := func(file *os.File, finishErr error) {
		err = cmp.Or(err, finishErr)
		if file != nil {
			stillOpen = append(stillOpen, file)
		}
	}
	for _, r := range s.relays {
		keep(r.finish())
	}
	if s.virtual != nil {
		keep(s.virtual.finish())
	}
	if s.Terminal != nil {
		keep(s.Terminal.Finish(), nil)
	}
	return stillOpen, err
}

// Close is Finish, for when nothing else can be running.
func (s *Set) Close() error {
	stillOpen, err := s.Finish()
	for _, file := range stillOpen {
		file.Close()
	}
	return err
}
