package notify

import (
	"errors"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/hostcheck"
)

// errRestart is the kernel's ERESTARTNOINTR, which no program sees: the call is made again.
const errRestart = unix.Errno(513)

// narrow serves an inner sandbox that asks for more than it may have, and would
// stop if it were refused. It is a convenience and no wall: the call that is made
// again passes the filter afresh, and the kernel itself refuses root a writable /proc.
func narrow(c *call) error {
	if c.number != unix.SYS_MOUNT {
		return c.repeatWith(0, c.args[0]&^unix.CLONE_NEWCGROUP)
	}
	if kind, _ := c.text(2); kind == "proc" && hostcheck.OwnsProc() {
		return c.repeatWith(3, c.args[3]|unix.MS_RDONLY)
	}
	return errGoOn
}

// repeatWith has the caller make its call again, with one argument changed. The
// supervisor does nothing in its stead, so it lends none of its own rights.
func (c *call) repeatWith(arg int, value uint64) error {
	runtime.LockOSThread() // the tracer is a thread
	defer runtime.UnlockOSThread()
	thread := int(c.thread)
	if unix.PtraceSeize(thread) != nil {
		return unix.EPERM
	}
	// Asked after the seizure, since until then the id could pass to another thread.
	waiting := c.tell(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&c.id)) == nil
	_ = unix.PtraceInterrupt(thread) // if it has died, the wait says so
	c.answer(errRestart)
	for {
		var status unix.WaitStatus
		if _, err := unix.Wait4(thread, &status, unix.WALL, nil); errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil || !status.Stopped() {
			return errAnswered
		}
		var registers unix.PtraceRegs
		if waiting && unix.PtraceGetRegs(thread, &registers) == nil {
			if number, args := callIn(&registers); number == uint64(c.number) && *args[arg] == c.args[arg] {
				*args[arg] = value
				_ = unix.PtraceSetRegs(thread, &registers)
			}
		}
		// A stop that is no event of ptrace's holds a signal, which must go on.
		var signal uintptr
		if status>>16 == 0 {
			signal = uintptr(status.StopSignal())
		}
		// If this fails the thread was killed, and only its tracer can release it.
		if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_DETACH, uintptr(thread), 0, signal, 0, 0); errno == 0 {
			return errAnswered
		}
	}
}
