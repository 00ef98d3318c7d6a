package writes

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/notify"
)

// Kind is what a call does.
type Kind int

// The kinds. Access is access(2) with W_OK, and Touch sets a file's times.
const (
	Open Kind = iota
	Mkdir
	Unlink
	Rmdir
	Rename
	Link
	Symlink
	Chmod
	Touch
	Access
)

// Op is a trapped call, with its arguments copied.
type Op struct {
	Kind Kind
	// Path is the absolute path that the call changes, and From the source of a Rename or a Link.
	Path, From string
	// Text is the target of a Symlink.
	Text string
	// Flags are those of open or renameat2.
	Flags int
	Mode  uint32
	// Times are those of a Touch, or nil for the present.
	Times []unix.Timespec
}

// Creates reports whether the call makes its path if that is missing.
func (op Op) Creates() bool {
	return op.Kind == Mkdir || op.Kind == Symlink || op.Kind == Link || op.Kind == Open && op.Flags&unix.O_CREAT != 0
}

// signature gives the indexes of a system call's arguments. Zero means that it has no such argument.
type signature struct {
	kind       Kind
	path, from pathArg
	flags      int
	mode       int
	times      int
}

type pathArg struct{ dirfd, path int }

// at describes a directory descriptor that is followed by a path, as in the *at calls.
func at(dirfd int) pathArg { return pathArg{dirfd, dirfd + 1} }

func signatures() map[int]signature {
	return map[int]signature{
		unix.SYS_OPENAT:     {kind: Open, path: at(0), flags: 2, mode: 3},
		unix.SYS_MKDIRAT:    {kind: Mkdir, path: at(0), mode: 2},
		unix.SYS_UNLINKAT:   {kind: Unlink, path: at(0), flags: 2},
		unix.SYS_RENAMEAT:   {kind: Rename, from: at(0), path: at(2)},
		unix.SYS_RENAMEAT2:  {kind: Rename, from: at(0), path: at(2), flags: 4},
		unix.SYS_LINKAT:     {kind: Link, from: at(0), path: at(2)},
		unix.SYS_SYMLINKAT:  {kind: Symlink, path: at(1)},
		unix.SYS_FCHMODAT:   {kind: Chmod, path: at(0), mode: 2},
		unix.SYS_FCHMODAT2:  {kind: Chmod, path: at(0), mode: 2},
		unix.SYS_UTIMENSAT:  {kind: Touch, path: at(0), times: 2},
		unix.SYS_FACCESSAT:  {kind: Access, path: at(0), mode: 2},
		unix.SYS_FACCESSAT2: {kind: Access, path: at(0), mode: 2},
	}
}

// changes reports whether a call is one that seccomp.Writes traps. seccomp.Observed also traps those that only read.
func (s signature) changes(c *notify.Call) bool {
	switch s.kind {
	case Open:
		flags := c.Int(s.flags)
		return flags&(unix.O_ACCMODE|unix.O_CREAT) != 0 && flags&(unix.O_PATH|unix.O_DIRECTORY) == 0
	case Access:
		return c.Int(s.mode)&unix.W_OK != 0
	}
	return true
}

// paths reads all that is needed to tell whether a call is of any interest.
func (s signature) paths(c *notify.Call) (op Op, err error) {
	op.Kind = s.kind
	op.Path, err = c.AbsolutePath(s.path.dirfd, s.path.path)
	if err == nil && (s.kind == Rename || s.kind == Link) {
		op.From, err = c.AbsolutePath(s.from.dirfd, s.from.path)
	}
	return op, err
}

// complete reads the other arguments.
func (s signature) complete(c *notify.Call, op *Op) (err error) {
	if s.flags != 0 {
		op.Flags = c.Int(s.flags)
	}
	if s.mode != 0 {
		op.Mode = uint32(c.Int(s.mode))
	}
	switch {
	case s.kind == Unlink && op.Flags&unix.AT_REMOVEDIR != 0:
		op.Kind = Rmdir
	case s.kind == Symlink:
		op.Text, err = c.Text(0)
	case s.kind == Touch && c.Arg(s.times) != 0:
		op.Times, err = readTimes(c, s.times)
	}
	return err
}

func readTimes(c *notify.Call, arg int) ([]unix.Timespec, error) {
	times := make([]unix.Timespec, 2)
	data, err := c.Bytes(arg, binary.Size(times))
	if err != nil {
		return nil, err
	}
	_, err = binary.Decode(data, binary.NativeEndian, times)
	return times, err
}
