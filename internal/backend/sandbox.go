package backend

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/mount"
)

// Sandbox is a set of walls, and any number of commands within them.
// Its methods are listed in the order of their use.
type Sandbox interface {
	// Ready makes the gateway the only way out, and waits until every wall stands.
	Ready() (Handles, error)

	// These may be called from any goroutine, between Ready and Close.

	// NewProcess prepares a command, and opens its terminal if it has one.
	NewProcess(Command) (Process, error)
	// Mount adds a grant, if the backend can mount. It is not called twice at once.
	Mount(*mount.Addition) error
	Files
	// CommandOf returns the Command.ID of the command that a process of the sandbox
	// descends from. That is 0 for the main command, and if it cannot be told.
	CommandOf(pid int) uint64
	// KillCommand is Process.Kill for a later command, even if its Process has been closed.
	KillCommand(id uint64) error
	// SignalAll signals every process inside, as far as the backend can tell them from the host's.
	SignalAll(syscall.Signal)
	// IsIdle reports whether nothing runs inside.
	IsIdle() bool
	// Kill ends everything inside, and does not wait.
	Kill()
	// Dead is closed once no more commands can be started.
	Dead() <-chan struct{}

	// Empty kills every command and waits for that. Until Close, the sandbox would
	// still remove Spec.Scratch if this process were killed.
	Empty()
	// Close frees the sandbox, and returns what all of its processes used.
	Close() syscall.Rusage
}

// Brokered is a Sandbox whose processes can do little while the supervisor is stopped.
type Brokered interface {
	// NeedsSupervisor reports whether any of them still runs.
	NeedsSupervisor() bool
}

// Files reaches the sandbox's files as a command would, with a command's rights. Paths are absolute.
type Files interface {
	// Open takes the flags of open(2). It never waits for a FIFO, and follows no link in /proc.
	Open(path string, flags int, mode uint32) (*os.File, error)
	// Lstat also returns the target, if the path is a symlink.
	Lstat(path string) (stat unix.Stat_t, target string, err error)
	Mkdir(path string, mode uint32) error
	Symlink(target, path string) error
	// Remove removes a file, or with isFolder an empty folder.
	Remove(path string, isFolder bool) error
}

// Handles are what the supervisor holds of the inside. The caller closes them.
type Handles struct {
	// Home is the throw-away home folder, if there is one. It outlives the sandbox.
	Home *os.File
	// Private are the folders that are kept in memory.
	Private []*os.File
	// Segments lists the System V shared memory.
	Segments *os.File
	// Init is the pid of the process that commands are forked from, or 0 if there is none.
	Init int
}

// ErrDead is wrapped by the error of a call that comes after the sandbox has ended.
var ErrDead = errors.New("the sandbox has ended")
