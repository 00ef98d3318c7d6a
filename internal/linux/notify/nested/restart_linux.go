package nested

import (
	"errors"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/hostcheck"
	"github.com/carrel-sandbox/carrel/internal/linux/notify"
)

// errRestart is the kernel's ERESTARTNOINTR. No program sees it: the kernel makes the call again.
const errRestart = unix.Errno(513)

// Register adds the handlers for the calls that seccomp.Narrowed traps.
func Register(handlers notify.Handlers) {
	handlers.Add(dropCgroupNamespace, unix.SYS_CLONE, unix.SYS_UNSHARE)
	handlers.Add(mountProcReadOnly, unix.SYS_MOUNT)
}

func dropCgroupNamespace(c *notify.Call) error {
	const flagsArg = 0
	return restartWith(c, flagsArg, c.Arg(flagsArg)&^unix.CLONE_NEWCGROUP)
}

func mountProcReadOnly(c *notify.Call) error {
	const typeArg, flagsArg = 2, 3
	fileSystem, _ := c.Text(typeArg)
	if fileSystem != "proc" || !hostcheck.OwnsProc() {
		return notify.ErrContinue
	}
	return restartWith(c, flagsArg, c.Arg(flagsArg)|unix.MS_RDONLY)
}

// restartWith makes the caller repeat its call with one argument changed. The
// supervisor does not make the call itself, so it lends none of its own rights.
func restartWith(c *notify.Call, arg int, value uint64) error {
	runtime.LockOSThread() // a tracer is a thread, not a process
	defer runtime.UnlockOSThread()
	thread := c.Thread()
	err := unix.PtraceSeize(thread)
	if err != nil {
		return unix.EPERM
	}
	// Checked after the seizure, because until then the id could pass to another thread.
	isCaller := c.CheckWaiting() == nil
	_ = unix.PtraceInterrupt(thread) // if the thread has died, the wait says so
	c.Answer(errRestart)

	for {
		var status unix.WaitStatus
		_, err := unix.Wait4(thread, &status, unix.WALL, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil || !status.Stopped() {
			return notify.ErrAnswered
		}
		if isCaller {
			setArgument(c, arg, value)
		}
		// If detaching fails the thread was killed, and only its tracer's wait can release it.
		err = detach(thread, status)
		if err == nil {
			return notify.ErrAnswered
		}
	}
}

// setArgument changes a register of the stopped caller, if it is still in the same call.
func setArgument(c *notify.Call, arg int, value uint64) {
	var registers unix.PtraceRegs
	err := unix.PtraceGetRegs(c.Thread(), &registers)
	if err != nil {
		return
	}
	number, args := interruptedCall(&registers)
	if number == uint64(c.Number()) && *args[arg] == c.Arg(arg) {
		*args[arg] = value
		_ = unix.PtraceSetRegs(c.Thread(), &registers)
	}
}

// detach releases a stopped thread. If a signal stopped it, and not ptrace, the signal is delivered.
func detach(thread int, status unix.WaitStatus) error {
	var signal uintptr
	if ptraceEvent := status >> 16; ptraceEvent == 0 {
		signal = uintptr(status.StopSignal())
	}
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_DETACH, uintptr(thread), 0, signal, 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}
