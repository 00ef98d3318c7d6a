package linux

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/gvisor"
	"github.com/carrel-sandbox/carrel/internal/linux/landlock"
	"github.com/carrel-sandbox/carrel/internal/linux/startlimit"
	"github.com/carrel-sandbox/carrel/mount"
)

// Host is what a lockdown depends on of the kernel and the supervisor's process.
type Host struct {
	UID, GID, Pid int
	Landlock      landlock.ABI
	// OpenFiles is the caller's limit on descriptors, if Go has raised it since.
	OpenFiles *unix.Rlimit
	// CanListen is false where something around carrel, such as another carrel, has the
	// one seccomp listener. It is found out only for a nested plan, which can do without.
	CanListen bool
	// CanWaitKillably and CanTrapWrites are explained in trap_linux.go.
	CanWaitKillably, CanTrapWrites bool
	// GVisor means that the kernel is gVisor's.
	GVisor bool
}

// ThisHost asks the kernel.
func ThisHost(plan *mount.Plan) Host {
	return Host{
		UID: os.Geteuid(), GID: os.Getegid(), Pid: os.Getpid(),
		Landlock:  landlock.Version(),
		OpenFiles: callersFileLimit(),
		CanListen: plan.Nested && canListen(),

		CanWaitKillably: canWaitKillably(),
		CanTrapWrites:   CanTrapWrites() == nil,
		GVisor:          gvisor.IsKernel(),
	}
}

func callersFileLimit() *unix.Rlimit {
	var limit unix.Rlimit
	// Go raises the soft limit to one below the hard. Any other value is the host program's own choice.
	if startlimit.OpenFiles == 0 || unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil || limit.Cur != limit.Max-1 {
		return nil
	}
	limit.Cur = min(startlimit.OpenFiles, limit.Max)
	return &limit
}
