package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/carrel-sandbox/carrel/filter"
	"github.com/carrel-sandbox/carrel/internal/event"
	"github.com/carrel-sandbox/carrel/internal/workspace/protected"
	"github.com/carrel-sandbox/carrel/mount"
)

// Event is one thing that happened in a run. The last is of the kind "exit".
type Event struct {
	Time time.Time
	// Run is the run's id. Kind, Target and Rule are as in the log, but Target
	// is not escaped, and can be text of the agent's choosing.
	Run, Kind, Target, Rule string
	Allowed                 bool
	// Remedy says what would allow a denial, if anything would.
	Remedy string
	// Count is 1, unless 16,384 events were waiting for the callback. Further ones
	// are then counted by kind, and arrive together with "*" as their Target.
	Count int
}

func (s *Sandbox) subscribeCallbacks() {
	if warn := s.config.Warn; warn != nil {
		s.events.Subscribe(event.IsWarning, func(e event.Event) { warn(e.Target) })
	}
	if tell := s.config.Events; tell != nil {
		s.callback = s.events.Subscribe(event.IsLogged, func(e event.Event) {
			tell(Event{
				Time: e.Time, Run: s.id, Kind: string(e.Kind), Target: e.Target, Rule: e.Rule,
				Allowed: e.Allowed, Remedy: e.Remedy, Count: e.Count,
			})
		})
	}
}

// logError is a failure to write the log, which kills the sandbox.
type logError struct{ error }

func (e logError) Unwrap() error { return e.error }

func (s *Sandbox) logFailure() error {
	if failure, ok := errors.AsType[logError](context.Cause(s.ctx)); ok {
		return failure
	}
	return nil
}

func (s *Sandbox) openLog(agent, path string) error {
	if path == "" {
		return nil
	}
	file, err := event.Open(path)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err != nil {
		file.Close()
		return err
	}
	s.logIsFile = info.Mode().IsRegular()
	log := event.NewLog(event.Reopening(file, s.mayReopenLog, s.warnOfOldLog), agent, s.id)
	s.log = s.events.Subscribe(event.IsLogged, func(e event.Event) {
		if err := log.Write(e); err != nil {
			s.events.Fail(logError{err})
		}
	})
	// Whoever logs to stderr has chosen to mix the two.
	if fd, ok := event.Descriptor(path); ok && fd <= 2 || s.main == nil {
		return nil
	}
	return s.main.checkApartFrom(info)
}

// mayReopenLog refuses a new file that the command could have made, or linked to another.
func (s *Sandbox) mayReopenLog() error {
	if p := s.now(); p != nil && p.Files.BeneathWriteGrant(filepath.Dir(p.Log)) {
		return errors.New("the command can write to its folder; keep a log that is rotated outside the write grants")
	}
	return nil
}

func (s *Sandbox) warnOfOldLog(cause error) {
	s.warn("the log was rotated, but records still go to the old file: " + cause.Error())
}

// checkApartFrom refuses a log that the command could write its own records to.
func (m *mainCommand) checkApartFrom(log os.FileInfo) error {
	if log.Mode()&os.ModeCharDevice != 0 {
		return nil
	}
	for _, stream := range m.streams {
		if info, err := stream.File().Stat(); err == nil && os.SameFile(info, log) {
			return fmt.Errorf("descriptor %d is the log, where the command could forge records; "+
				"send them to different places", stream.Number)
		}
	}
	return nil
}

func (s *Sandbox) warn(texts ...string) {
	for _, text := range texts {
		s.events.Warn(text)
	}
}

// publishDecision is called by the gateway before it acts.
func (s *Sandbox) publishDecision(d filter.Decision) {
	if s.config.Observe != nil && d.Kind == filter.Connect {
		s.config.Observe(Access{"connect", d.Target})
	}
	s.events.Publish(event.Event{
		Kind: event.Kind(d.Kind), Target: d.Target, Rule: d.Rule, Allowed: d.Allowed, Blocked: !d.Allowed, Remedy: d.Mend,
	})
	// Nothing leaves the sandbox before it is in the log. A refusal does not wait for a pipe's reader.
	if d.Allowed || s.logIsFile {
		s.log.Flush()
	}
	// Programs rely on hearing of a refusal before the command does.
	if !d.Allowed {
		s.callback.FlushWithin(callbackPatience)
	}
}

// callbackPatience is how long a refusal waits for Config.Events.
const callbackPatience = 250 * time.Millisecond

// watchProtected reports the protected names that appear or change.
func (s *Sandbox) watchProtected(names []mount.Protected) *protected.Watch {
	names = s.walls.git.unsealed(names)
	enforcement := s.enforcement()
	if enforcement == protected.Enforced && slices.ContainsFunc(names, isGitConfig) {
		enforcement = protected.MostlyEnforced
	}
	return protected.Start(names, s.now().Quarantine, enforcement, s.nextActivity, s.publishFinding)
}

// watchDenials reports where the denials beneath top, which plan has mounted, do less than they seem to.
func (s *Sandbox) watchDenials(top string, plan *mount.Plan) {
	denials := protected.StartDenials(s.now().Files, top, plan, s.walls.git.isSealed,
		s.enforcement(), s.nextActivity, s.publishFinding)
	s.walls.denials = append(s.walls.denials, denials)
}

func (s *Sandbox) enforcement() protected.Enforcement {
	switch {
	case !s.walls.backend.Can.ProtectNames:
		return protected.OnlyReported
	case s.walls.plan.Nested:
		return protected.MostlyEnforced
	}
	return protected.Enforced
}

func (s *Sandbox) publishFinding(f protected.Finding) {
	if news := s.events.Warn(f.Text); news {
		s.events.Publish(event.Event{Kind: event.Protect, Target: f.Path, Rule: f.Rule})
	}
}

func (s *Sandbox) publishDiscarded(paths []string) {
	for _, path := range paths {
		s.events.Publish(event.Event{Kind: event.Discard, Target: path, Allowed: true, Rule: "the home is not kept"})
	}
}
