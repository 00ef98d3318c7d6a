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

// applyLimits puts the limits on init before any command starts, so that they are inherited.
func (s *Sandbox) applyLimits() (err error) {
	set := s.now().Limits
	if len(set) == 0 {
		return nil
	}
	w := s.walls
	w.limiter, err = limits.Apply(set, limits.Target{
		Run: s.id, Init: w.handles.Init, Private: w.handles.Private, Segments: w.handles.Segments, Scratch: w.scratch,
		Kill: w.box.Kill, Reached: s.publishReached,
	})
	return err
}

// describeEnforcement tells the start record what enforces each limit.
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
	if s.walls.limiter == nil {
		return
	}
	if err := s.walls.limiter.Started(); err != nil {
		s.events.Fail(err)
	}
}

// withinLimits runs spawn, which forks a later command's processes from init.
func (s *Sandbox) withinLimits(spawn func() error) error {
	if p := s.now(); hasLimit(p, limits.Memory) || hasLimit(p, limits.Processes) || hasLimit(p, limits.CPUs) {
		return fmt.Errorf("a later command cannot be put under the limits on memory, processes and cpus; remove those")
	}
	return spawn()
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
	s.publishLimit(violation.Limit, "the command was killed: "+violation.Cause)
	return Reason(violation.Key)
}

// noteFileSize goes by the status and not by the signal, which a shell passes on as a status.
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

func (s *Sandbox) publishReached(limit limits.Limit) {
	s.publishLimit(limit, "the command reached a limit")
}

func (s *Sandbox) publishLimit(limit limits.Limit, what string) {
	s.events.Publish(event.Event{Kind: event.Limit, Target: string(limit.Key), Rule: limit.Rule()})
	s.warn(what + " (" + limit.Rule() + ")")
}
