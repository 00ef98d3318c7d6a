package pid1

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/forkexec"
	"github.com/carrel-sandbox/carrel/internal/linux/forkexec/child"
)

// Init is a sandbox's first process.
type Init struct {
	*Parent
	marks

	// killable means that our child is the pid 1 whose death ends all the rest.
	killable bool
	// reaping keeps Kill from hitting a pid that was reaped and used again.
	reaping sync.Mutex
	// childPid is init's, or that of a child that lives as long as init does. It is 0 once that is reaped.
	childPid int
	reaped   sync.Once
	status   syscall.WaitStatus
	usage    syscall.Rusage

	// allowedCPUs is nil unless AvoidThisCPU has taken one away.
	allowedCPUs *unix.CPUSet
}

// Fork starts init as a fork of this process, in new namespaces.
func Fork(namespaces uintptr) (*Init, error) {
	events, eventsEnd, err := forkexec.NewSocket()
	if err != nil {
		return nil, err
	}
	defer unix.Close(eventsEnd)
	pid, conn, err := forkexec.Fork(child.Options{CloneFlags: namespaces, LongLived: true}, eventsEnd)
	if err != nil {
		events.Close()
		if failure, ok := errors.AsType[*forkexec.Error](err); ok {
			failure.Action = "make the sandbox's namespaces"
		}
		return nil, err
	}
	i := &Init{Parent: newParent(conn, events), childPid: pid, killable: namespaces&unix.CLONE_NEWPID != 0}
	if namespaces&unix.CLONE_NEWUSER == 0 {
		if err := child.LimitProcessesOf(pid); err != nil {
			i.Close()
			return nil, fmt.Errorf("cannot limit the sandbox's processes: %w", err)
		}
	}
	return i, nil
}

// Await waits for a list that init was sent during the start. If init has died, the error says how.
func (i *Init) Await(pending *forkexec.Pending) (forkexec.Result, error) {
	result, err := pending.Wait()
	if !errors.Is(err, io.EOF) {
		return result, err
	}
	i.reap()
	if i.status.Signaled() {
		return result, fmt.Errorf("the sandbox's init was ended by a signal: %v", i.status.Signal())
	}
	return result, fmt.Errorf("the sandbox's init ended early: %w", syscall.Errno(i.status.ExitStatus()))
}

// SignalAll signals every process but init, if init has a pid namespace or a Landlock scope.
func (i *Init) SignalAll(signal syscall.Signal) {
	_ = i.Tell(child.Request{Op: child.Signal, Signal: int32(signal), Flags: child.ToAll, Command: child.NoCommand}, nil)
}

// IsIdle reports whether init is the only process.
func (i *Init) IsIdle() bool {
	pids, _ := i.childPids() // if init is gone, so is the rest
	return len(pids) == 0
}

// Kill ends init, and so everything inside. init is asked first, so that it can account for what the others used.
func (i *Init) Kill() {
	if i.killable {
		i.killUnlessItEnds()
	} else {
		i.signalChild(unix.SIGCONT) // without Landlock's scopes, a command can stop init
	}
	_ = i.Tell(child.Request{Op: child.Exit}, nil)
}

// killUnlessItEnds is for an init that is stuck, as in a file call on a file system that does not answer.
func (i *Init) killUnlessItEnds() {
	time.AfterFunc(time.Second, func() {
		select {
		case <-i.dead:
		default:
			i.signalChild(unix.SIGKILL)
		}
	})
}

// KillDescendants waits until an init without a pid namespace is all that is left.
func (i *Init) KillDescendants() {
	i.signalChild(unix.SIGCONT)
	_, _ = i.Ask(child.Request{Op: child.KillDescendants}, nil).Wait() // if init is gone, it did this first
}

func (i *Init) signalChild(signal syscall.Signal) {
	i.reaping.Lock()
	defer i.reaping.Unlock()
	if i.childPid > 0 {
		_ = unix.Kill(i.childPid, signal)
	}
}

// reap returns once the kernel has ended every process of init's namespace.
func (i *Init) reap() {
	i.reaped.Do(func() {
		i.reaping.Lock()
		pid := i.childPid
		i.childPid = 0
		i.reaping.Unlock()
		i.status = forkexec.Reap(pid, &i.usage)
	})
}

// Close kills what is left, waits for it, and returns what all of it used.
func (i *Init) Close() syscall.Rusage {
	i.Kill()
	if i.killable {
		<-i.dead
	}
	i.Parent.Close()
	i.reap()
	return i.usage
}
