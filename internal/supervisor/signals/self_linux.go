package signals

import (
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/forkexec/child"
)

// action is the kernel's struct sigaction. Package os/signal cannot bring back a
// default action, so it is set directly.
type action [4]uint64

var defaultAction, ignoreAction = action{}, action{1}

func setAction(number syscall.Signal, next action) (previous action) {
	// It fails only for SIGKILL and SIGSTOP, whose action is the default anyway.
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(number),
		uintptr(unsafe.Pointer(&next)), uintptr(unsafe.Pointer(&previous)), child.SigsetSize, 0, 0)
	return previous
}

// raise aims at this thread, so that the signal takes effect before it returns.
func raise(number syscall.Signal) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var set unix.Sigset_t
	set.Val[0] = 1 << (number - 1)
	_ = unix.PthreadSigmask(unix.SIG_UNBLOCK, &set, nil)
	setAction(number, defaultAction)
	_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), number)
}

// stop returns when this process is continued.
func stop(number syscall.Signal, wholeJob bool) {
	defer setAction(number, setAction(number, ignoreAction))
	if wholeJob {
		_ = unix.Kill(0, number)
	}
	raise(number)
}

// Die ends this process by a signal, without a core.
func Die(number syscall.Signal) {
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
	raise(number)
	os.Exit(128 + int(number)) // a container's pid 1 cannot be killed from within
}
