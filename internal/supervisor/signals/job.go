// Package signals makes the supervisor behave, to its shell, as the command would:
// it passes signals in, and stops and dies when the command does.
package signals

import (
	"os"
	"os/signal"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/supervisor/tty"
)

// forwarded gives the scope of each signal. Those that a terminal sends to a
// whole job go to the whole job.
var forwarded = map[syscall.Signal]backend.Scope{
	syscall.SIGHUP: backend.Group, syscall.SIGINT: backend.Group, syscall.SIGQUIT: backend.Group,
	syscall.SIGTSTP: backend.Group, syscall.SIGCONT: backend.Group, syscall.SIGWINCH: backend.Group,
	syscall.SIGTTIN: backend.Group, syscall.SIGTTOU: backend.Group,
	syscall.SIGTERM: backend.OnlyCommand, syscall.SIGUSR1: backend.OnlyCommand, syscall.SIGUSR2: backend.OnlyCommand,
	syscall.SIGALRM: backend.OnlyCommand, syscall.SIGABRT: backend.OnlyCommand,
}

// Job follows one command.
type Job struct {
	// Ignored are the signals that the command is to ignore, as the caller does.
	Ignored []syscall.Signal
	// Brokered is the sandbox, if it is of that kind. Set it before Wait.
	Brokered backend.Brokered

	// terminal may be nil.
	terminal *tty.Terminal
	// guarded means that the supervisor must run for the sandbox's denials to hold.
	guarded atomic.Bool
	// signals is nil unless this process is the command's signal proxy.
	signals chan syscall.Signal

	command   backend.Job
	following atomic.Bool
	ended     atomic.Int64
	// continued is set while the SIGCONT that ended a stop is still to be read.
	continued bool
	// askedToStop is set from a stop signal to this process until the command stops.
	askedToStop bool
}

// New returns a job that does not yet pass signals on.
func New(terminal *tty.Terminal) *Job { return &Job{terminal: terminal, Ignored: ignored()} }

// Guard says that from now on some rule holds only while the supervisor runs.
func (j *Job) Guard() { j.guarded.Store(true) }

// ignored returns the signals that the caller ignores. Go forgets all but these
// two, and these as well once Proxy is called.
func ignored() []syscall.Signal {
	remembered := []syscall.Signal{syscall.SIGHUP, syscall.SIGINT}
	return slices.DeleteFunc(remembered, func(s syscall.Signal) bool { return !signal.Ignored(s) })
}

// Proxy keeps the signals to this process for the command, from now on.
func (j *Job) Proxy() {
	if j.signals != nil {
		return
	}
	j.signals = make(chan syscall.Signal, 32)
	caught := make(chan os.Signal, 32)
	for number := range forwarded {
		signal.Notify(caught, number)
	}
	go func() {
		for received := range caught {
			number, _ := received.(syscall.Signal)
			if number == syscall.SIGTERM || number == syscall.SIGINT {
				time.AfterFunc(2*time.Second, func() { j.dieIfStuck(number) })
			}
			select {
			case j.signals <- number:
			default:
			}
		}
	}()
}

// dieIfStuck keeps a full pipe, before or after the command, from making this process deaf.
func (j *Job) dieIfStuck(number syscall.Signal) {
	if !j.following.Load() && time.Since(time.Unix(0, j.ended.Load())) > time.Second {
		Die(number)
	}
}

// Wait returns once the command has ended.
func (j *Job) Wait(command backend.Job) syscall.WaitStatus {
	j.command = command
	j.following.Store(true)
	changes := make(chan syscall.WaitStatus, 1)
	go func() {
		for {
			status := command.Next()
			changes <- status
			if backend.HasEnded(status) {
				return
			}
		}
	}()
	for {
		select {
		case number := <-j.signals:
			j.forward(number)
		case status := <-changes:
			if backend.HasEnded(status) {
				j.ended.Store(time.Now().UnixNano())
				j.following.Store(false)
				return status
			}
			if status.Stopped() {
				j.followStop(status.StopSignal(), func() bool { return len(changes) > 0 })
			}
		}
	}
}

func (j *Job) forward(number syscall.Signal) {
	switch {
	case number == syscall.SIGCONT && j.continued:
		j.continued = false
		return
	case number == syscall.SIGCONT && j.terminal != nil:
		j.terminal.Resume()
	case number == syscall.SIGTSTP || number == syscall.SIGTTIN || number == syscall.SIGTTOU:
		j.askedToStop = true
	case number == syscall.SIGWINCH && j.terminal != nil:
		j.terminal.Resize()
		if j.terminal.StartsInForeground() {
			return
		}
	}
	j.command.Signal(number, forwarded[number])
}

// followStop stops this process, unless the command has changed again by then.
func (j *Job) followStop(number syscall.Signal, outdated func() bool) {
	wantsTerminal := j.terminal != nil && (number == syscall.SIGTTIN || number == syscall.SIGTTOU)
	if wantsTerminal && j.terminal.Want() {
		j.command.Signal(syscall.SIGCONT, backend.Group)
		return
	}
	// With no one watching, a command could stop its guard and wake itself by a timer.
	unwatched := j.terminal == nil && !j.askedToStop
	if j.signals == nil || unwatched && j.guarded.Load() {
		return
	}
	// A process that is to continue the command would wait for this one for ever.
	if unwatched && j.Brokered != nil && j.Brokered.NeedsSupervisor() {
		return
	}
	j.askedToStop = false
	typed := j.terminal != nil && j.terminal.Typed(number)
	if j.terminal != nil {
		j.terminal.Suspend()
	}
	// A stopped supervisor guards nothing, so nothing inside may run meanwhile.
	frozen := backend.Group
	if j.guarded.Load() {
		frozen = backend.Everyone
		j.command.Signal(syscall.SIGSTOP, frozen)
	}
	j.command.WakeOnChange(true)
	time.Sleep(10 * time.Millisecond) // for an event that was sent before then
	if !outdated() {
		stop(number, typed)
		j.continued = true
	}
	j.command.WakeOnChange(false)
	if j.terminal != nil {
		j.terminal.Resume()
	}
	// An orphaned job cannot stop for the terminal, and would ask again at once.
	if wantsTerminal && !j.terminal.InForeground() {
		time.Sleep(100 * time.Millisecond)
	}
	j.command.Signal(syscall.SIGCONT, frozen)
}

// End passes a Ctrl-C that killed the command on to the rest of the user's job,
// which a raw terminal did not signal. A script's loop stops only if its shell
// got the signal too. The terminal must have been restored.
func (j *Job) End(status syscall.WaitStatus) {
	if j.signals != nil && j.terminal != nil && status.Signaled() && j.terminal.Typed(status.Signal()) {
		_ = syscall.Kill(0, status.Signal())
	}
}
