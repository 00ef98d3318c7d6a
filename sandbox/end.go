package sandbox

import (
	"cmp"
	"context"
	"syscall"
	"time"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/event"
	"github.com/carrel-sandbox/carrel/internal/policy"
)

// supervise waits for the sandbox's end, and then takes it down.
func (s *Sandbox) supervise() {
	defer close(s.ended)
	defer s.cancel(nil)

	stopKiller := context.AfterFunc(s.ctx, s.walls.box.Kill)
	s.result = s.awaitEnd()
	stopKiller()
	if violation := s.stopLimits(s.result); violation != "" {
		s.result = resultOfLimit(violation)
	}
	if s.walls.drafts.killedSandbox() {
		s.result = resultOfLimit(ReasonDraft)
	}
	close(s.emptied)

	discarded, usage, err := s.takeDown()
	s.main.passOnInterrupt()
	s.publishDiscarded(discarded)
	result := s.result
	result.Discarded = discarded
	result.Denials = s.denialsSince(0)
	s.calls.running.Wait() // they read s.result
	s.result = result

	s.log.Flush() // so that a failure to write the log is the exit record's cause
	s.err = cmp.Or(context.Cause(s.ctx), err)
	s.publishExit(result, s.err, usage)
	if logErr := s.logFailure(); s.err == nil {
		s.err = logErr
	}
}

// awaitEnd returns once the main command has ended, or without one the sandbox's init.
func (s *Sandbox) awaitEnd() Result {
	if s.main != nil {
		return resultOfStatus(s.main.wait())
	}
	<-s.walls.box.Dead()
	if reason := s.stoppedFor.Load(); reason != nil {
		return Result{Reason: *reason}
	}
	return resultOfStatus(backend.Killed)
}

// takeDown undoes as much as launch has done.
func (s *Sandbox) takeDown() (discarded []string, usage syscall.Rusage, err error) {
	s.setRunning(false)
	s.calls.close()
	if s.control != nil {
		s.control.Close()
	}
	if s.walls != nil {
		discarded, usage, err = s.walls.close()
	}
	return discarded, usage, cmp.Or(s.main.close(), err)
}

// refuse ends a sandbox whose start has failed.
func (s *Sandbox) refuse(cause error) {
	defer close(s.ended)
	s.refused = true
	s.cancel(nil)
	_, usage, _ := s.takeDown()
	if s.log == nil && s.config.Profile != nil {
		_ = s.openLog(policy.LogOfRefused(s.config.Profile, s.config.caller())) // the cause matters more
	}
	s.publishExit(Result{}, cause, usage)
}

func (s *Sandbox) publishExit(result Result, failure error, usage syscall.Rusage) {
	end := &event.End{Reason: event.Reason(result.Reason), Status: result.ExitCode, Usage: event.Usage{
		WallMillis:   time.Since(s.began).Milliseconds(),
		UserMillis:   usage.Utime.Nano() / 1e6,
		SystemMillis: usage.Stime.Nano() / 1e6,
		MaxRSSBytes:  usage.Maxrss * rssUnit,
	}}
	exit := event.Event{Kind: event.Exit, Target: s.main.name(), Allowed: failure == nil, End: end}
	if failure != nil {
		exit.Rule = failure.Error()
		end.Reason = event.Refused
		end.Status = Status(failure)
	}
	s.events.Close(exit)
}

// Stop asks what runs inside to end by SIGTERM, kills what is left after grace, and then is Wait.
func (s *Sandbox) Stop(grace time.Duration) (Result, error) {
	s.stop(ReasonStop, grace)
	return s.Wait()
}

func (s *Sandbox) stop(reason Reason, grace time.Duration) {
	err := s.whileRunning(func() error {
		s.stoppedFor.CompareAndSwap(nil, &reason)
		s.events.Publish(event.Event{Kind: event.Grant, Target: "stop", Allowed: true, Rule: "carrel " + string(reason)})
		s.terminate()
		return nil
	})
	if err != nil {
		return
	}
	s.awaitQuiet(grace)
	_ = s.whileRunning(func() error {
		s.walls.box.Kill()
		return nil
	})
}

// terminate leaves it to a main command to end its own children.
func (s *Sandbox) terminate() {
	if s.main != nil {
		s.main.process.Signal(syscall.SIGTERM, backend.OnlyCommand)
		s.main.process.Signal(syscall.SIGCONT, backend.Group)
		return
	}
	s.walls.box.SignalAll(syscall.SIGTERM)
	s.walls.box.SignalAll(syscall.SIGCONT)
}

// awaitQuiet returns once nothing runs inside, or after grace.
func (s *Sandbox) awaitQuiet(grace time.Duration) {
	deadline := time.After(grace)
	for pause := time.Millisecond; s.main != nil || !s.walls.box.IsIdle(); pause = min(2*pause, 50*time.Millisecond) {
		select {
		case <-s.emptied:
			return
		case <-deadline:
			return
		case <-time.After(pause):
		}
	}
}
