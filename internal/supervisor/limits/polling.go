package limits

import (
	"sync"
	"time"
)

// minPause is the shortest time between two polls, and the time from a command's start to the next one.
const minPause = 20 * time.Millisecond

// A measure compares the use of a resource with its limit, and says how soon to do so again.
// ending is the command that has just exited, or 0.
type measure func(ending uint64) (violation *Violation, pause time.Duration)

// poller repeats a measure while the sandbox has processes.
type poller struct {
	measure measure
	// afterEachCommand is for a measure that can blame a command which has exited.
	afterEachCommand bool

	// measuring also covers the kill, so that one excess does not kill two commands.
	measuring sync.Mutex
	wake      chan struct{}
}

func (l *Limiter) addPoller(m measure) *poller {
	p := &poller{measure: m, wake: make(chan struct{}, 1)}
	l.pollers = append(l.pollers, p)
	return p
}

func (l *Limiter) wakePollers() {
	for _, p := range l.pollers {
		select {
		case p.wake <- struct{}{}:
		default:
		}
	}
}

func (l *Limiter) poll(p *poller) {
	for {
		// Asked first, so that the last check comes after the last process has ended.
		idle := l.isIdle()
		pause := l.check(p, 0)
		// An idle sandbox has no timer, and so costs nothing until Admit wakes it.
		var timer <-chan time.Time
		if !idle {
			timer = time.After(max(pause, minPause))
		}
		select {
		case <-l.stopped:
			return
		case <-timer:
		case <-p.wake:
			if !l.sleep(minPause) {
				return
			}
		}
	}
}

// check measures once, kills if need be, and returns the time until the next check.
func (l *Limiter) check(p *poller, ending uint64) time.Duration {
	p.measuring.Lock()
	defer p.measuring.Unlock()
	violation, pause := p.measure(ending)
	if violation != nil {
		l.kill(violation)
	}
	return pause
}

// isIdle is true of a sandbox that stays, while it has no process but init.
func (l *Limiter) isIdle() bool {
	l.mutex.Lock()
	running := len(l.running)
	l.mutex.Unlock()
	return l.stays() && running == 0 && !l.hasProcesses()
}

// sleep returns false, and early, if the Limiter is stopped.
func (l *Limiter) sleep(length time.Duration) bool {
	select {
	case <-l.stopped:
		return false
	case <-time.After(length):
		return true
	}
}

// shares has how much of a resource each command uses.
type shares map[uint64]int64

// largest returns the command that uses most, the newest of equals, or 0 if there is no command.
func (s shares) largest() (command uint64) {
	for id, share := range s {
		if id == 0 {
			continue // a helper, or a process that has just ended
		}
		if command == 0 || share > s[command] || share == s[command] && id > command {
			command = id
		}
	}
	return command
}

// blame returns the violation of a limit. In a sandbox that stays, it names the command that
// uses most. If no command is left to be killed there, the result is nil.
func (l *Limiter) blame(limit Limit, cause string, use func() shares) *Violation {
	violation := &Violation{Limit: limit, Cause: cause}
	if !l.stays() {
		return violation
	}
	violation.Command = use().largest()
	if violation.Command == 0 {
		return nil
	}
	return violation
}
