// Package backend says what a sandbox is made from and what can be asked of it.
// Every backend builds from the same Spec, and none holds any policy.
package backend

import (
	"os"
	"syscall"

	"github.com/carrel-sandbox/carrel/filter"
	"github.com/carrel-sandbox/carrel/internal/workspace/private"
	"github.com/carrel-sandbox/carrel/mount"
)

// Hostname is the machine's name inside, where a backend can set it.
const Hostname = private.Hostname

// Backend is one way to build a sandbox.
type Backend struct {
	// Name is as in a profile. Two backends may share it, if one is weak.
	Name string
	Weak bool
	// Mountless backends cannot change the file tree, so they need a Scratch folder.
	Mountless bool
	// OnlyReports backends cannot make protected names read-only.
	OnlyReports bool
	// SharedLoopback backends need the gateway on the host's loopback.
	SharedLoopback bool

	// New starts to build a sandbox. It is nil on a system that has no such backend.
	New func(*Spec) (Box, error)
	// Describe returns what the backend would be told, on any host. It may be nil.
	Describe func(*Spec) ([]string, error)
	// Losses returns what the backend does not hold of a plan, on this host.
	Losses func(*mount.Plan) []string
}

// Title tells a weak backend from a full one of the same name.
func (b *Backend) Title() string {
	if b.Weak {
		return b.Name + " (weak)"
	}
	return b.Name
}

// Unavailable says that the host, and not the profile, keeps a backend from working.
type Unavailable struct {
	Cause error
	Mend  string
}

func (u Unavailable) Error() string { return u.Cause.Error() + "; " + u.Mend }
func (u Unavailable) Unwrap() error { return u.Cause }

// Spec is one command and its walls.
type Spec struct {
	Command
	Plan    *mount.Plan
	Paths   *mount.Policy
	Gateway *filter.Gateway
	// CallersPath is where a backend looks for a program that it needs.
	CallersPath []string
	// Run is the run's id.
	Run string
	// Scratch is set for a Mountless backend, and Loopback for a SharedLoopback one.
	Scratch  private.Folder
	Loopback filter.Loopback
	// Observe, if set, hears of the command's file accesses. It decides nothing.
	Observe func(Access)
	// Emptied removes Scratch. Close may call it, once nothing runs inside.
	Emptied func()
	// Relaid is told of each denial that had to be laid again. If err is not nil
	// it could not be, and the sandbox must be killed.
	Relaid func(guard mount.Guard, err error)
}

// Command is what to run.
type Command struct {
	// Program is the absolute or relative path to execute, with Dir as the working directory.
	Dir, Program string
	Args, Env    []string
	Files        []File
	// Foreground gives the private terminal, if there is one, to the command from the start.
	Foreground bool
	// Observed says that Spec.Observe is set.
	Observed bool
	// Measured asks for Handles.Private and Handles.Segments.
	Measured bool
	// Ignored are the signals that the caller ignores, as under nohup.
	Ignored []syscall.Signal
}

// File is one of the command's descriptors. It gets no others.
type File struct {
	Number int
	Source Source
	// HostFD and OpenFlags are the open file and its F_GETFL, if Source is FromHost.
	HostFD, OpenFlags int
}

// Source says where a descriptor comes from.
type Source int

const (
	// FromHost passes an open file of the caller's.
	FromHost Source = iota
	// Null is the sandbox's own /dev/null.
	Null
	// Terminal is the sandbox's private terminal.
	Terminal
)

// Uses reports whether any of the command's descriptors comes from source.
func (c *Command) Uses(source Source) bool {
	for _, file := range c.Files {
		if file.Source == source {
			return true
		}
	}
	return false
}

// Box is a sandbox. Its methods are listed in the order of their use.
type Box interface {
	// Ready makes the gateway the only way out, and waits until every wall stands.
	Ready() (Handles, error)
	// Start runs the command. If the kernel refuses to execute it, the error is an ExecError.
	Start() error
	// Signal and SetForeground may be called from any goroutine, at any time after Start.
	Signal(signal syscall.Signal, to Scope)
	// SetForeground gives the private terminal to the command, or takes it away.
	SetForeground(on bool)
	// WakeOnChange has the kernel continue this process, while it is stopped, if the command goes on or ends.
	WakeOnChange(on bool)
	// Next waits until the command stops, goes on or ends.
	Next() syscall.WaitStatus
	// Kill ends everything inside, and may be called from any goroutine.
	Kill()
	// Close kills what is left, waits for it, and returns what all of it used.
	Close() syscall.Rusage
}

// Growing is a Box that can be given more paths while it runs.
type Growing interface {
	// Add is called after Ready and before Close, and not twice at once.
	Add(*mount.Addition) error
}

// Handles are what the supervisor holds of the inside. The caller closes them.
type Handles struct {
	// Terminal is the master of the private terminal, if there is one.
	Terminal *os.File
	// Home is the throw-away home folder, if there is one. It outlives the sandbox.
	Home *os.File
	// Private are the folders that are kept in memory.
	Private []*os.File
	// Segments lists the System V shared memory.
	Segments *os.File
	// Init is the pid of the process that the command will be forked from, or 0 if there is none.
	Init int
}

// Scope says which processes get a signal.
type Scope int32

const (
	// OnlyCommand is the command alone.
	OnlyCommand Scope = iota
	// Job is the command's process group.
	Job
	// Everyone is every process inside.
	Everyone
)

// ExecError is the kernel's refusal to execute the command.
type ExecError struct{ Errno syscall.Errno }

func (e ExecError) Error() string { return e.Errno.Error() }
