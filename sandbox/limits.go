package sandbox

import (
	"fmt"
	"slices"
	"strings"
	"syscall"

	"github.com/carrel-sandbox/carrel/internal/event"
	"github.com/carrel-sandbox/carrel/internal/policy"
	"github.com/carrel-sandbox/carrel/internal/supervisor/limits"
)

func hasLimit(p *policy.Policy, key limits.Key) bool {
	return slices.ContainsFunc(p.Limits, func(limit limits.Limit) bool { return limit.Key == key })
}

// applyLimits sets the limits up before any command starts. Each command is then put under them by admit.
func (s *Sandbox) applyLimits() (err error) {
	set := s.now().Limits
	if len(set) == 0 {
		return nil
	}
	w := s.walls
	target := limits.Target{
		Run:      s.id,
		Init:     w.handles.Init,
		Private:  w.handles.Private,
		Segments: w.handles.Segments,
		Scratch:  w.scratch,
		Kill:     w.box.Kill,
		Reached:  s.publishReached,
	}
	if s.main == nil {
		target.Commands = w.box
		target.Killed = s.publishViolation
	}
	w.limiter, err = limits.Apply(set, target)
	return err
}

// describeEnforcement says what enforces each limit, for the log's start record.
func (w *walls) describeEnforcement() string {
	if w.limiter == nil {
		return ""
	}
	var parts []string
	for _, enforced := range w.limiter.Enforced {
		parts = append(parts, fmt.Sprintf("%s by %s", enforced.Key, enforced.By))
	}
	return "; limits: " + strings.Join(parts, ", ")
}

func (s *Sandbox) startLimits() {
	if s.walls.limiter != nil {
		s.walls.limiter.Start()
	}
}

// admit returns a command's BeforeExec, which puts it under the limits. Without limits that is nil.
func (w *walls) admit(command uint64) func(pid int) error {
	if w.limiter == nil {
		return nil
	}
	return func(pid int) error { return w.limiter.Admit(command, pid) }
}

// commandEnded returns the limit for which a later command was killed, alone or with the sandbox, or "".
func (w *walls) commandEnded(command uint64) Reason {
	if w.limiter == nil {
		return ""
	}
	violation := w.limiter.Ended(command)
	if violation == nil {
		return ""
	}
	return Reason(violation.Key)
}

// stopLimits returns the limit that ended the run, or "". It comes before the walls
// are closed, while init's pid is still init's.
func (s *Sandbox) stopLimits(result Result) Reason {
	if s.walls.limiter == nil {
		return ""
	}
	violation := s.walls.limiter.Stop()
	if violation == nil {
		s.noteFileSize(result)
		return ""
	}
	s.publishViolation(*violation)
	return Reason(violation.Key)
}

// noteFileSize reports a command that limits.file_size has ended. It goes by the status and not by the signal,
// which a shell passes on as a status.
func (s *Sandbox) noteFileSize(result Result) {
	for _, limit := range s.now().Limits {
		if limit.Key == limits.FileSize && result.ExitCode == 128+int(syscall.SIGXFSZ) {
			s.publishReached(limit)
		}
	}
}

// closeLimits comes after the backend's sandbox is closed.
func (w *walls) closeLimits() error {
	for _, folder := range w.handles.Private {
		folder.Close()
	}
	w.handles.Segments.Close()
	if w.limiter == nil {
		return nil
	}
	return w.limiter.Close()
}

func (s *Sandbox) publishViolation(violation limits.Violation) {
	s.publishLimit(violation.Limit, "the command was killed: "+violation.Cause)
}

func (s *Sandbox) publishReached(limit limits.Limit) {
	s.publishLimit(limit, "the command reached a limit")
}

func (s *Sandbox) publishLimit(limit limits.Limit, what string) {
	s.events.Publish(event.Event{Kind: event.Limit, Target: string(limit.Key), Rule: limit.Rule()})
	s.warn(what + " (" + limit.Rule() + ")")
}
