package linux

import (
	"errors"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/gvisor"
	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
	"github.com/carrel-sandbox/carrel/seccomp"
)

// CanTrapWrites says why the supervisor cannot make writes for a command on this host, if it cannot.
func CanTrapWrites() error {
	switch {
	case gvisor.IsKernel():
		return errors.New("gVisor has no seccomp notification")
	case !canWaitKillably():
		return errors.New("the kernel is older than Linux 5.19")
	case !canListen():
		return errors.New("something around carrel has the one seccomp listener")
	case !canReadMemory():
		return errors.New("kernel.yama.ptrace_scope is 3")
	}
	return nil
}

// canWaitKillably reports whether the kernel knows SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV. Without
// it, a signal would restart a call that the supervisor has made already, or make it fail with EINTR.
func canWaitKillably() bool {
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	// The kernel checks the flags first, and then finds that there is no filter to install.
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, 0)
	return errno != unix.EINVAL && errno != unix.ENOSYS
}

// canListen is false where something around carrel, such as another carrel, has the one listener.
func canListen() bool {
	mode, err := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0)
	if err == nil && mode == unix.SECCOMP_MODE_DISABLED {
		return true
	}
	listenerTrial.Do(func() {
		trial := &builder{List: &sys.List{}}
		trial.Add(unix.SYS_PRCTL, sys.Int(unix.PR_SET_NO_NEW_PRIVS), sys.Int(1))
		trial.installFilter(seccomp.Narrowed, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
		listenerTrial.worked = trial.err == nil && trial.RunInChild() == nil
	})
	return listenerTrial.worked
}

// listenerTrial costs a fork, so it is made once.
var listenerTrial struct {
	sync.Once
	worked bool
}

func canReadMemory() bool {
	scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope") // without Yama, there is no such limit
	return strings.TrimSpace(string(scope)) != "3"
}
