package sandbox

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/carrel-sandbox/carrel/filter"
	"github.com/carrel-sandbox/carrel/internal/caller"
	"github.com/carrel-sandbox/carrel/internal/event"
	"github.com/carrel-sandbox/carrel/internal/policy"
	"github.com/carrel-sandbox/carrel/internal/workspace/protected"
	"github.com/carrel-sandbox/carrel/mount"
)

// maxListed bounds each list in a Result.
const maxListed = 64

// recorder takes what happens in a run to the log, the Result and Cmd.Warn.
type recorder struct {
	source *Cmd
	id     string
	began  time.Time
	log    *event.Log
	// fail ends a run that can no longer be recorded or kept within its rules.
	fail    func(error)
	reports sync.WaitGroup

	mutex   sync.Mutex
	denials []Denial
	warned  []string
}

func newRecorder(cmd *Cmd) recorder {
	return recorder{source: cmd, id: fmt.Sprintf("%012x", rand.Uint64N(1<<48)), began: time.Now()}
}

func (r *recorder) openLog(agent, path string) error {
	if path == "" {
		return nil
	}
	file, err := event.Open(path)
	if err != nil {
		return err
	}
	r.log = event.New(file, agent, r.id)
	// Whoever logs to stderr has chosen to mix the two.
	if fd, ok := event.Descriptor(path); ok && fd <= 2 {
		return nil
	}
	return r.source.checkApart(file)
}

// checkApart refuses a log that the command could write its own records to.
func (c *Cmd) checkApart(log *os.File) error {
	logInfo, err := log.Stat()
	if err != nil || logInfo.Mode()&os.ModeCharDevice != 0 {
		return err
	}
	for _, stream := range c.streams() {
		if info, err := stream.File().Stat(); err == nil && os.SameFile(info, logInfo) {
			return fmt.Errorf("descriptor %d is the log, where the command could forge records; send them to different places", stream.Number)
		}
	}
	return nil
}

func (r *recorder) record(record event.Record) {
	if err := r.log.Event(record); err != nil {
		r.fail(err)
	}
	r.tell(record)
}

func (r *recorder) tell(record event.Record) {
	if r.source.Events != nil {
		r.source.Events(Event{Time: time.Now(), Run: r.id, Kind: string(record.Kind), Target: record.Target, Allowed: record.Verdict == event.Allow, Rule: record.Rule})
	}
}

// warn says each thing once, and reports whether the last was news.
func (r *recorder) warn(texts ...string) (news bool) {
	const maxWarnings = 1000
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, text := range texts {
		if news = text != "" && len(r.warned) < maxWarnings && !slices.Contains(r.warned, text); news {
			if r.warned = append(r.warned, text); r.source.Warn != nil {
				r.source.Warn(text)
			}
		}
	}
	return news
}

// program leaves the arguments out, since they may hold tokens.
func (r *recorder) program() string {
	if len(r.source.Args) == 0 {
		return ""
	}
	return r.source.Args[0]
}

func (r *recorder) recordStart(backend string) {
	r.record(event.Record{Kind: event.Start, Target: r.program(), Verdict: event.Allow, Rule: "backend: " + backend})
}

func (r *recorder) recordDecision(d filter.Decision) {
	if r.source.Observe != nil && d.Kind == filter.Connect {
		r.source.Observe(Access{"connect", d.Target})
	}
	verdict := event.Allow
	if !d.Allowed {
		verdict = event.Deny
		r.addDenial(Denial{Kind: string(d.Kind), Target: d.Target, Rule: d.Rule, Mend: d.Mend})
	}
	r.record(event.Record{Kind: event.Kind(d.Kind), Target: d.Target, Verdict: verdict, Rule: d.Rule})
}

func (r *recorder) addDenial(d Denial) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.denials = append(slices.DeleteFunc(r.denials, func(earlier Denial) bool { return earlier == d }), d)
	r.denials = r.denials[max(0, len(r.denials)-maxListed):]
}

func (r *recorder) recordRelaid(guard mount.Guard, err error) {
	if err != nil {
		r.fail(fmt.Errorf("the command was killed: %w", err))
		return
	}
	// Not on the guard's own thread: a full pipe must not hold up the next denial.
	r.reports.Go(func() {
		r.record(event.Record{Kind: event.Protect, Target: guard.Path, Verdict: event.Deny, Rule: guard.Origin.String()})
	})
}

func (r *recorder) recordFinding(f protected.Finding) {
	if r.warn(f.Text) {
		r.record(event.Record{Kind: event.Protect, Target: f.Path, Verdict: event.Deny, Rule: f.Rule})
	}
}

func (r *recorder) recordRefusal(cause error, usage syscall.Rusage) {
	if r.log == nil && r.source.Profile != nil {
		_ = r.openLog(policy.LogOfRefused(r.source.Profile, caller.New(r.source.Env, r.source.Dir))) // the cause matters more
	}
	_ = r.recordExit(Result{}, cause, usage)
}

func (r *recorder) recordExit(result Result, failure error, usage syscall.Rusage) error {
	r.reports.Wait()
	exit := event.Record{Kind: event.Exit, Target: r.program(), Verdict: event.Allow, Reason: event.Reason(result.Reason), Status: &result.ExitCode}
	if failure != nil {
		exit.Verdict, exit.Reason, exit.Rule, exit.Status = event.Deny, event.Refused, failure.Error(), new(Status(failure))
	}
	exit.Usage = &event.Usage{
		WallMillis: time.Since(r.began).Milliseconds(), MaxRSSBytes: usage.Maxrss * rssUnit,
		UserMillis: usage.Utime.Nano() / 1e6, SystemMillis: usage.Stime.Nano() / 1e6,
	}
	defer r.tell(exit)
	return r.log.Close(exit)
}
