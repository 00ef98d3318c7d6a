package sandbox

import (
	"errors"
	"os/exec"
	"syscall"

	"github.com/carrel-sandbox/carrel/internal/event"
	"github.com/carrel-sandbox/carrel/internal/policy/program"
)

// Start's error wraps one of these if the sandbox stood but the command could not run.
var (
	ErrNotFound      = exec.ErrNotFound
	ErrNotExecutable = program.ErrNotExecutable
)

// ErrNotRunning is returned for a call on a sandbox or a command that has not started, or has ended.
var ErrNotRunning = errors.New("the command is not running")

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

// Result is how a command or a sandbox ended.
type Result struct {
	// ExitCode is the command's status, or 128 plus Signal.
	ExitCode int
	// Signal is the one that killed the command, or 0.
	Signal syscall.Signal
	// Reason is why it ended.
	Reason Reason
	// Denials are the last 64 different things that were refused in the sandbox while it ran.
	Denials []Denial
	// Discarded are the first 64 files that were lost with the throw-away home. Dotfiles that
	// the command made are left out.
	Discarded []string
}

// maxListed bounds each list in a Result.
const maxListed = 64

// Reason is why a command or a sandbox ended, as in the log's exit record.
type Reason string

// The reasons.
const (
	ReasonExit   Reason = "exit"
	ReasonSignal Reason = "signal"
	// These name the limit that ended it. Signal is then 0, and ExitCode
	// is StatusTimedOut for time and 137 for the others.
	ReasonTime      Reason = "time"
	ReasonMemory    Reason = "memory"
	ReasonProcesses Reason = "processes"
	ReasonTmp       Reason = "tmp"
	ReasonDraft     Reason = "draft"
	// These are for a Sandbox that was stopped, or that stood unused for Config.Idle.
	ReasonStop Reason = "stop"
	ReasonIdle Reason = "idle"
)

// Denial is something that a command was refused, or the answer of Explain.
type Denial struct {
	// Kind is as in the log.
	Kind string
	// Target can be text of the agent's choosing.
	Target string
	// Rule is the rule that refused, or why none allowed.
	Rule string
	// Mend is the remedy: it says what would allow it, if anything would.
	Mend string
}

func resultOfStatus(status syscall.WaitStatus) Result {
	if status.Signaled() {
		return Result{ExitCode: 128 + int(status.Signal()), Signal: status.Signal(), Reason: ReasonSignal}
	}
	return Result{ExitCode: status.ExitStatus(), Reason: ReasonExit}
}

// resultOfLimit is for a command that carrel has killed.
func resultOfLimit(reason Reason) Result {
	if reason == ReasonTime {
		return Result{ExitCode: StatusTimedOut, Reason: reason}
	}
	return Result{ExitCode: 128 + int(syscall.SIGKILL), Reason: reason}
}

func (s *Sandbox) denialsSince(position event.Position) (denials []Denial) {
	events := s.events.DenialsSince(position)
	for _, e := range events[max(0, len(events)-maxListed):] {
		denials = append(denials, Denial{Kind: string(e.Kind), Target: e.Target, Rule: e.Rule, Mend: e.Remedy})
	}
	return denials
}
