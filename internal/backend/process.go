package backend

import (
	"os"
	"slices"
	"syscall"
)

// Command is what to run in a sandbox.
type Command struct {
	// ID tells the commands of one sandbox apart. The main command has 0: it must be
	// the first, and when it ends, so does everything else in the sandbox.
	ID uint64
	// Program is the absolute or relative path to execute, with Dir as the working directory.
	Dir, Program string
	Args, Env    []string
	Files        []File
	// Foreground gives the private terminal, if there is one, to the command from the start.
	Foreground bool
	// Observed sends the command's file accesses to Spec.Accesses.
	Observed bool
	// Ignored are the signals that the caller ignores, as under nohup.
	Ignored []syscall.Signal
	// BeforeExec, if set, is called with the pid of the command's process, which waits for it.
	// An error stops the start. A backend that cannot make the process wait passes 0.
	BeforeExec func(pid int) error
}

// IsMain reports whether the sandbox lives only as long as the command.
func (c *Command) IsMain() bool { return c.ID == 0 }

// Uses reports whether any of the command's descriptors comes from source.
func (c *Command) Uses(source Source) bool {
	return slices.ContainsFunc(c.Files, func(file File) bool { return file.Source == source })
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
	// Terminal is the command's private terminal.
	Terminal
)

// Process is one command in a sandbox. Its methods are listed in the order of their use.
type Process interface {
	// Terminal returns the master of the private terminal, or nil. The caller closes it.
	Terminal() *os.File
	// Start runs the command. If the kernel refuses to execute it, the error is an ExecError.
	Start() error
	Job
	// Kill ends the command and all that descends from it, even if the command itself has
	// exited, and waits for that. It may be called from any goroutine, during Start too.
	Kill() error
	// Close frees what the supervisor holds. What the command left in the background runs on.
	Close()
}

// Job is the job control of a running command. All but Next may be called from any goroutine.
type Job interface {
	Signal(signal syscall.Signal, to Scope)
	// SetForeground gives the private terminal to the command, or takes it away.
	SetForeground(on bool)
	// WakeOnChange makes the kernel send SIGCONT to this process when the command continues or ends.
	WakeOnChange(on bool)
	// Next waits until the command stops, continues or ends.
	Next() syscall.WaitStatus
}

// HasEnded reports whether a status from Next is the last.
func HasEnded(status syscall.WaitStatus) bool { return status.Exited() || status.Signaled() }

// Killed is the status of a command that ended with its sandbox.
const Killed = syscall.WaitStatus(syscall.SIGKILL)

// Scope says which processes get a signal.
type Scope int32

const (
	// OnlyCommand is the command alone.
	OnlyCommand Scope = iota
	// Group is the command's process group.
	Group
	// Everyone is every process in the sandbox.
	Everyone
)

// ExecError is the kernel's refusal to execute the command.
type ExecError struct{ Errno syscall.Errno }

func (e ExecError) Error() string { return e.Errno.Error() }
