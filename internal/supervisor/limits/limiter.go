package limits

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/carrel-sandbox/carrel/internal/workspace/private"
)

// Target is a sandbox whose walls stand and whose command has not started.
type Target struct {
	// Run is the run's id.
	Run string
	// Init is the pid that the command will be forked from, or 0.
	Init int
	// Private are the sandbox's own tmpfs folders. A backend without mounts has Scratch instead.
	Private []*os.File
	Scratch private.Folder
	// Segments is its /proc/sysvipc/shm, if it can have any.
	Segments *os.File
	// Kill ends everything inside.
	Kill func()
	// Reached hears, once for each limit, that the command was held back and runs on.
	Reached func(Limit)
}

// Violation is a limit that ended a run.
type Violation struct {
	Limit
	// Cause completes "the command was killed: ".
	Cause string
}

// A poller looks at one limit, and says how soon to look again.
type poller func() (violation *Violation, again time.Duration)

// Limiter holds one sandbox. Its methods are listed in the order of their use.
type Limiter struct {
	Enforced []Enforcement

	target  Target
	kernel  kernelLimits
	pollers []poller

	stopped   chan struct{}
	watchers  sync.WaitGroup
	mutex     sync.Mutex
	violation *Violation
}

// Apply puts the limits on the target. Even if that fails, the Limiter must be
// closed once the sandbox is.
func Apply(set []Limit, target Target) (*Limiter, error) {
	l := &Limiter{target: target, stopped: make(chan struct{})}
	l.enclose(set)
	for _, limit := range set {
		var by Mechanism
		var err error
		switch {
		case limit.Key == Time:
			by = Timer
		case limit.Key == Tmp && target.Scratch == "":
			by = Tmpfs
		case limit.Key == Tmp:
			by, l.pollers = Polling, append(l.pollers, l.scratchPoller(limit))
		default:
			by, err = l.apply(limit)
		}
		if err != nil {
			return l, err
		}
		l.Enforced = append(l.Enforced, Enforcement{limit, by})
	}
	return l, nil
}

// Started begins the watch, once the command runs.
func (l *Limiter) Started() error {
	for _, look := range l.pollers {
		l.watchers.Go(func() {
			for {
				violation, again := look()
				if l.end(violation); violation != nil || !l.sleep(again) {
					return
				}
			}
		})
	}
	if i := slices.IndexFunc(l.Enforced, func(h Enforcement) bool { return h.Key == Time }); i >= 0 {
		l.watchers.Go(func() {
			if limit := l.Enforced[i].Limit; l.sleep(limit.duration()) {
				l.end(&Violation{limit, "it ran for more than " + limit.Setting.Value})
			}
		})
	}
	return l.releaseInit()
}

// sleep reports whether the command still runs.
func (l *Limiter) sleep(length time.Duration) bool {
	select {
	case <-l.stopped:
		return false
	case <-time.After(length):
		return true
	}
}

func (l *Limiter) end(violation *Violation) {
	if violation == nil {
		return
	}
	l.mutex.Lock()
	l.violation = cmp.Or(l.violation, violation)
	l.mutex.Unlock()
	l.target.Kill()
}

// Stop ends the watch once the command has ended, and returns the limit that ended it, if one did.
func (l *Limiter) Stop() *Violation {
	close(l.stopped)
	l.kernel.stopListening()
	l.watchers.Wait()
	// What happened since the last look counts too.
	for _, look := range l.pollers {
		violation, _ := look()
		l.violation = cmp.Or(l.violation, violation)
	}
	return l.violation
}

// Close removes the cgroups, and kills whatever is left in them.
func (l *Limiter) Close() error {
	if err := l.kernel.close(); err != nil {
		return fmt.Errorf("cannot remove the sandbox's cgroup: %w", err)
	}
	return nil
}
