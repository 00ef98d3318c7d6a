package broker

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/notify"
)

func registerProcessCalls(handlers notify.Handlers) {
	handlers.AddQuick(onlyOnItself(0), unix.SYS_PRLIMIT64,
		unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETSCHEDULER, unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETATTR)
	handlers.AddQuick(onlyOnItself(1), unix.SYS_SETPRIORITY, unix.SYS_IOPRIO_SET)
	handlers.AddQuick(stayDumpable, unix.SYS_PRCTL)
}

// onlyOnItself is for the calls that could act on any process of the user's. It lets one continue if its target is
// the calling thread or its process. That id is in a register, and cannot pass to another process during the call.
func onlyOnItself(targetArg int) notify.Handler {
	return func(c *notify.Call) error {
		target := c.Int(targetArg)
		if target == c.Thread() || target == int(notify.StatusOf(c.Thread()).Number("Tgid", 10)) {
			return notify.ErrContinue
		}
		return unix.EPERM
	}
}

// stayDumpable refuses PR_SET_DUMPABLE with 0, unless the supervisor could still read the caller's arguments
// afterwards. gpg-agent and ssh-agent do without it, but not without the sockets that it would cost them.
func stayDumpable(*notify.Call) error {
	if notify.StatusOf(os.Getpid()).Number("CapEff", 16)&(1<<unix.CAP_SYS_PTRACE) != 0 {
		return notify.ErrContinue
	}
	return unix.EPERM
}
