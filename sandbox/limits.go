package sandbox

import (
	"fmt"
	"slices"
	"strings"
	"syscall"

	"github.com/carrel-sandbox/carrel/internal/event"
	"github.com/carrel-sandbox/carrel/internal/supervisor/limits"
)

// impose comes between Ready and Start, so that the command inherits its limits.
func (r *run) impose() (err error) {
	if len(r.policy.Limits) == 0 {
		return nil
	}
	r.limiter, err = limits.Apply(r.policy.Limits, limits.Target{
		Run: r.id, Init: r.handles.Init, Private: r.handles.Private, Segments: r.handles.Segments, Scratch: r.scratch,
		Kill: r.box.Kill, Reached: r.recordMet,
	})
	return err
}

func (r *run) hasLimit(key limits.Key) bool {
	return slices.ContainsFunc(r.policy.Limits, func(limit limits.Limit) bool { return limit.Key == key })
}

// holds tells the start record what holds each limit.
func (r *run) holds() string {
	if r.limiter == nil {
		return ""
	}
	var parts []string
	for _, hold := range r.limiter.Enforced {
		parts = append(parts, fmt.Sprintf("%s by %s", hold.Key, hold.By))
	}
	return "; limits: " + strings.Join(parts, ", ")
}

func (r *run) startLimits() {
	if r.limiter == nil {
		return
	}
	if err := r.limiter.Started(); err != nil {
		r.fail(err)
	}
}

// stopLimits comes before the box is closed, while init's pid is still init's.
func (r *run) stopLimits() *limits.Violation {
	if r.limiter == nil {
		return nil
	}
	return r.limiter.Stop()
}

// closeLimits comes after the box is closed.
func (r *run) closeLimits() error {
	for _, file := range append(r.handles.Private, r.handles.Segments) {
		file.Close()
	}
	if r.handles.Private, r.handles.Segments = nil, nil; r.limiter == nil {
		return nil
	}
	return r.limiter.Close()
}

// blameLimit puts the limit that ended the run, if one did, in place of the command's own end.
func (r *run) blameLimit(breach *limits.Violation) {
	if breach == nil {
		for _, limit := range r.policy.Limits {
			// A shell passes the signal on as a status.
			if limit.Key == limits.FileSize && r.result.ExitCode == 128+int(syscall.SIGXFSZ) {
				r.recordMet(limit)
			}
		}
		return
	}
	r.result.ExitCode, r.result.Signal, r.result.Reason = 128+int(syscall.SIGKILL), 0, Reason(breach.Key)
	if breach.Key == limits.Time {
		r.result.ExitCode = StatusTimedOut
	}
	r.recordLimit(breach.Limit, "the command was killed: "+breach.Cause)
}

// recordMet does not wait, as a full pipe must not hold up the watch.
func (r *recorder) recordMet(limit limits.Limit) {
	r.reports.Go(func() { r.recordLimit(limit, "the command reached a limit") })
}

func (r *recorder) recordLimit(limit limits.Limit, what string) {
	r.record(event.Record{Kind: event.Limit, Target: string(limit.Key), Verdict: event.Deny, Rule: limit.Rule()})
	r.warn(what + " (" + limit.Rule() + ")")
}

func describeLimits(set []limits.Limit) (lines []string) {
	for _, limit := range set {
		lines = append(lines, fmt.Sprintf("%-9s %s", limit.Key, limit.Setting.Value))
	}
	return lines
}
