// Package sandbox runs a command so that it sees only the paths and reaches only
// the hosts that a profile lists. It is shaped like os/exec.
//
// The calling process is the sandbox's supervisor and gateway. When it ends,
// everything inside is killed. Any number of goroutines may run sandboxes at once.
//
// No hook in main is needed. The bwrap and seatbelt backends execute the calling
// program again as a helper, and take it over while its packages are initialised.
//
// All that it exports is stable API.
package sandbox

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/policy/program"
	"github.com/carrel-sandbox/carrel/profiles"
)

// Start's error wraps one of these if the sandbox stood but the command could not run.
var (
	ErrNotFound      = exec.ErrNotFound
	ErrNotExecutable = program.ErrNotExecutable
)

// The exit statuses that carrel gives when the command gave none.
const (
	StatusTimedOut      = 124
	StatusRefused       = 125
	StatusNotExecutable = 126
	StatusNotFound      = 127
)

// Status returns the exit status that stands for an error of Start's or Wait's.
func Status(err error) int {
	switch {
	case errors.Is(err, ErrNotFound):
		return StatusNotFound
	case errors.Is(err, ErrNotExecutable):
		return StatusNotExecutable
	}
	return StatusRefused
}

// Cmd is a command to run in a sandbox. It can be started once.
type Cmd struct {
	// Profile may be shared by many commands, and must not change while one of them starts.
	Profile *profiles.Profile
	// Args is the command and its arguments. The command is looked up on the PATH inside.
	Args []string
	// Env and Dir are the caller's environment and working directory, which the profile is resolved against.
	// As in os/exec, nil and "" stand for this process's. The profile's env rules filter Env, and its workdir,
	// if it has one, is where the command starts.
	Env []string
	Dir string

	// Stdin, Stdout and Stderr are /dev/null if nil. A terminal is replaced by a private one.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// ExtraFiles are further descriptors for the command, by their number.
	ExtraFiles map[int]*os.File

	// StandIn makes the whole calling process behave as the command, as the
	// command line does: signals to it go to the command for the rest of its
	// life, and it stops when the command stops.
	StandIn bool
	// Warn, if set, hears of what the user should know though the run goes on.
	// The text can hold file names of the agent's choosing.
	Warn func(text string)
	// Events, if set, hears of all that the log would get, repeats too, from many goroutines.
	// What it hears of waits for it. It may call Grant and Revoke, but not Wait.
	Events func(Event)
	// Trace adds the files that the command was refused to the log and the Result.
	Trace bool
	// Observe, if set, hears of each access before it is made, from many goroutines.
	// The command waits for it, and can mislead it.
	Observe func(Access)
	// Err, if set, makes Start log a refused run and return it.
	Err error

	// only replaces the profile's choice of backends.
	only *backend.Backend
	run  *run
}

// Command returns a Cmd that runs name with args under profile.
func Command(profile *profiles.Profile, name string, args ...string) *Cmd {
	return &Cmd{Profile: profile, Args: append([]string{name}, args...)}
}

// Result is how a command ended.
type Result struct {
	// ExitCode is the command's status, or 128 plus Signal.
	ExitCode int
	// Signal is the one that killed the command, or 0.
	Signal syscall.Signal
	// Reason is why it ended.
	Reason Reason
	// Denials are the last 64 different things that the command was refused.
	Denials []Denial
	// Discarded are the first 64 files, other than dotfiles, that were lost with the throw-away home.
	Discarded []string
}

// Reason is why a run ended, as in the log's exit record.
type Reason string

// The reasons.
const (
	ReasonExit   Reason = "exit"
	ReasonSignal Reason = "signal"
	// The rest name the limit that ended the run. Signal is then 0, and ExitCode
	// is StatusTimedOut for time and 137 for the others.
	ReasonTime      Reason = "time"
	ReasonMemory    Reason = "memory"
	ReasonProcesses Reason = "processes"
	ReasonTmp       Reason = "tmp"
)

// Event is one thing that happened in a run. The last is of the kind "exit".
type Event struct {
	Time time.Time
	// Run is the run's id. Kind, Target and Rule are as in the log, but Target
	// is not escaped, and can be text of the agent's choosing.
	Run, Kind, Target, Rule string
	Allowed                 bool
}

// Denial is something that the command was refused, or the answer of Explain.
type Denial struct {
	// Kind is as in the log.
	Kind string
	// Target can be text of the agent's choosing.
	Target string
	// Rule is the rule that refused, or why none allowed.
	Rule string
	// Mend says what would allow it, if anything would.
	Mend string
}

// Start returns once the command runs. If ctx ends first, everything inside is killed.
func (c *Cmd) Start(ctx context.Context) error {
	if c.run != nil {
		return errors.New("the command was started before")
	}
	c.run = newRun(c)
	return c.run.start(ctx)
}

// Wait waits until the command has ended and nothing of its sandbox is left. A
// command that fails is no error: see the Result.
func (c *Cmd) Wait() (Result, error) {
	if c.run == nil || c.run.ended == nil {
		return Result{}, ErrNotRunning
	}
	<-c.run.ended
	return c.run.result, c.run.err
}

// Run is Start and Wait.
func (c *Cmd) Run(ctx context.Context) (Result, error) {
	if err := c.Start(ctx); err != nil {
		return Result{}, err
	}
	return c.Wait()
}

// Output is Run, and returns what the command wrote to its standard output.
func (c *Cmd) Output(ctx context.Context) ([]byte, Result, error) {
	if c.Stdout != nil {
		return nil, Result{}, errors.New("the command's Stdout is set already")
	}
	var output bytes.Buffer
	c.Stdout = &output
	result, err := c.Run(ctx)
	return output.Bytes(), result, err
}
