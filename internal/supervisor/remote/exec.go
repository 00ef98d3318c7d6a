package remote

import (
	"encoding/json"
	"syscall"
	"time"

	"github.com/carrel-sandbox/carrel/internal/backend"
)

// The messages of an exec:
//
//	client                            supervisor
//	  | Command, with its pipes -------> |
//	  | <------ Terminal, with a master  |   only if it has one,
//	  | Start -------------------------> |   so that the client can set it up first
//	  | <------------ Started or Failure |
//	  | Signal, Foreground ------------> |
//	  | <--------------- Status, Warning |
//	  | <------------- Status and Result |
//	  | Keep, with a pipe -------------> |   for each that a background process holds
//
// If the client is gone before the Result, the command is killed with all that it has started.

// Command is what to run.
type Command struct {
	// Args is empty for the user's shell.
	Args, Env []Text
	Dir       Text
	// Files come with a descriptor for each one that is FromHost.
	Files      []backend.File
	Foreground bool
	Timeout    time.Duration
	Trace      bool
	// Detach ends the session once the command runs.
	Detach bool
}

// order is a message from the client. It has one field set, or Signal with its Scope.
type order struct {
	Start      bool           `json:",omitempty"`
	Signal     syscall.Signal `json:",omitempty"`
	Scope      backend.Scope  `json:",omitempty"`
	Foreground *bool          `json:",omitempty"`
	Keep       bool           `json:",omitempty"`
}

// report is a message from the supervisor.
type report struct {
	Terminal bool                `json:",omitempty"`
	Started  bool                `json:",omitempty"`
	Failure  *Failure            `json:",omitempty"`
	Warning  Text                `json:",omitempty"`
	Status   *syscall.WaitStatus `json:",omitempty"`
	Result   json.RawMessage     `json:",omitempty"`
}

// Failure is an error of the supervisor's, with the exit status that stands for it.
type Failure struct {
	Text   Text
	Status int
}

func (f *Failure) Error() string { return string(f.Text) }
