package limits

import (
	"cmp"
	"fmt"
	"os"
	"sync"

	"github.com/carrel-sandbox/carrel/internal/workspace/private"
)

// Target is a sandbox that is set up, and in which no command has started.
type Target struct {
	// Run is the run's id.
	Run string
	// Init is the pid that commands are forked from, or 0 if there is none.
	Init int
	// Private are the sandbox's own tmpfs folders. A backend without mounts has Scratch instead.
	Private []*os.File
	Scratch private.Folder
	// Segments is its /proc/sysvipc/shm, if it can have System V shared memory.
	Segments *os.File

	// Kill ends everything inside.
	Kill func()
	// Reached is called, once for each limit, when the kernel has refused something and the command runs on.
	Reached func(Limit)

	// Commands is set for a sandbox that outlives its commands. A limit then kills
	// one command, and not the sandbox. Killed is called for each such kill.
	Commands Commands
	Killed   func(Violation)
}

// Commands tells apart the process trees of a sandbox's commands, by ids that count up from 1.
// Only ids that have been admitted are killed.
type Commands interface {
	// CommandOf returns the id of the command that a process descends from, or 0.
	CommandOf(pid int) uint64
	// KillCommand kills all that descends from a command, and waits for that.
	KillCommand(id uint64) error
}

// Violation is a limit that was exceeded.
type Violation struct {
	Limit
	// Cause completes "the command was killed: ".
	Cause string
	// Command is the command that is killed for it. With 0, the whole sandbox is.
	Command uint64
}

// Limiter enforces the limits of one sandbox. Its methods are listed in the order of their use.
type Limiter struct {
	Enforced []Enforcement

	target  Target
	kernel  kernelLimits
	pollers []*poller

	stopped    chan struct{}
	goroutines sync.WaitGroup

	mutex sync.Mutex
	// violation is what has ended the sandbox.
	violation *Violation
	// running has each command between Admit and Ended, with the violation that it was killed for, or nil.
	running map[uint64]*Violation
	// newest is the highest id that has been admitted.
	newest uint64
}

// Apply sets up the limits for the target. Even if that fails, the Limiter must be
// closed once the sandbox is.
func Apply(set []Limit, target Target) (*Limiter, error) {
	l := &Limiter{target: target, stopped: make(chan struct{}), running: map[uint64]*Violation{}}
	l.makeCgroups(set)
	l.limitShares()
	for _, limit := range set {
		mechanism, err := l.apply(limit)
		if err != nil {
			return l, err
		}
		l.Enforced = append(l.Enforced, Enforcement{limit, mechanism})
	}
	return l, nil
}

func (l *Limiter) apply(limit Limit) (Mechanism, error) {
	switch {
	case limit.Key == Time:
		return Timer, nil
	case limit.Key == Tmp && l.target.Scratch == "":
		return Tmpfs, nil
	case limit.Key == Tmp:
		l.pollScratch(limit)
		return Polling, nil
	}
	return l.applyInKernel(limit)
}

// stays reports whether the sandbox outlives its commands.
func (l *Limiter) stays() bool { return l.target.Commands != nil }

// Admit puts a command's process under the limits. It must be called between the fork and the exec.
//
// init is never admitted. So a command cannot starve it or have it killed for lack of memory.
func (l *Limiter) Admit(command uint64, pid int) error {
	l.mutex.Lock()
	l.running[command] = nil
	l.newest = max(l.newest, command)
	l.mutex.Unlock()
	if err := l.admit(command, pid); err != nil {
		return fmt.Errorf("cannot put the command under the sandbox's limits: %w", err)
	}
	if l.stays() {
		l.wakePollers()
	}
	return nil
}

// Start starts the polling, and the clock of the time limit.
func (l *Limiter) Start() {
	for _, p := range l.pollers {
		l.goroutines.Go(func() { l.poll(p) })
	}
	for _, enforced := range l.Enforced {
		if enforced.Key == Time {
			l.goroutines.Go(func() { l.awaitTimeLimit(enforced.Limit) })
		}
	}
	l.listenForOOM()
}

func (l *Limiter) awaitTimeLimit(limit Limit) {
	if l.sleep(limit.duration()) {
		l.kill(&Violation{Limit: limit, Cause: "it ran for more than " + limit.Setting.Value})
	}
}

// kill notes a violation before it kills, so that whoever sees the death can learn its cause.
func (l *Limiter) kill(violation *Violation) {
	if violation.Command == 0 {
		l.killSandbox(violation)
		return
	}
	l.mutex.Lock()
	if earlier, isRunning := l.running[violation.Command]; isRunning {
		l.running[violation.Command] = cmp.Or(earlier, violation)
	}
	l.mutex.Unlock()
	l.target.Killed(*violation)
	if err := l.target.Commands.KillCommand(violation.Command); err != nil {
		l.killSandbox(violation) // nothing less would enforce the limit
	}
}

func (l *Limiter) killSandbox(violation *Violation) {
	l.mutex.Lock()
	l.violation = cmp.Or(l.violation, violation)
	l.mutex.Unlock()
	l.target.Kill()
}

// Ended says that an admitted command has exited, or could not be executed. What it left in the
// background stays under the limits. Ended returns the violation for which the command was killed,
// alone or with the sandbox, if there is one.
func (l *Limiter) Ended(command uint64) *Violation {
	for _, p := range l.pollers {
		if p.afterEachCommand {
			l.check(p, command)
		}
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	violation := l.running[command]
	delete(l.running, command)
	return cmp.Or(violation, l.violation)
}

// Stop ends the polling when the sandbox ends, and returns the violation that ended it, if one did.
// It must come before init is reaped, while init's pid is still its own.
func (l *Limiter) Stop() *Violation {
	close(l.stopped)
	l.kernel.stopListening()
	l.goroutines.Wait()
	if !l.stays() {
		// What happened since the last poll counts too.
		for _, p := range l.pollers {
			l.check(p, 0)
		}
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.violation
}

// Close removes the cgroups, and kills whatever is left in them.
func (l *Limiter) Close() error {
	if err := l.kernel.close(); err != nil {
		return fmt.Errorf("cannot remove the sandbox's cgroup: %w", err)
	}
	return nil
}
