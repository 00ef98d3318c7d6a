package child

import (
	"sync"

	"golang.org/x/sys/unix"
)

// RLIMIT_NPROC counts all of a user's processes and threads, and a Go program that cannot start
// a thread dies. So every sandbox stops short of that limit, and leaves the rest to the supervisors.

// processCeiling returns how many processes the user may have before a fork in a sandbox fails.
func processCeiling(limit uint64) uint64 {
	if limit == unix.RLIM_INFINITY {
		return limit
	}
	return limit - min(limit/4, 1024)
}

// lowered is the state of this process's limit, while forks are under way.
var lowered struct {
	sync.Mutex
	forks    int
	original unix.Rlimit
}

// lowerProcessLimit lasts for one fork. A user namespace keeps the limit that its maker had at that
// moment, as a bound on the user's processes outside it too, and nothing inside can raise that.
// Neither reading nor lowering a limit can fail.
func lowerProcessLimit() {
	lowered.Lock()
	defer lowered.Unlock()
	lowered.forks++
	if lowered.forks == 1 {
		_ = unix.Getrlimit(unix.RLIMIT_NPROC, &lowered.original)
		limit := unix.Rlimit{Cur: processCeiling(lowered.original.Cur), Max: lowered.original.Max}
		_ = unix.Setrlimit(unix.RLIMIT_NPROC, &limit)
	}
}

func restoreProcessLimit() {
	lowered.Lock()
	defer lowered.Unlock()
	lowered.forks--
	if lowered.forks == 0 {
		_ = unix.Setrlimit(unix.RLIMIT_NPROC, &lowered.original)
	}
}

// LimitProcessesOf lowers both limits of a process that this one has started, and which has started nothing yet.
func LimitProcessesOf(pid int) error {
	lowered.Lock()
	limit := lowered.original
	if lowered.forks == 0 {
		_ = unix.Getrlimit(unix.RLIMIT_NPROC, &limit)
	}
	lowered.Unlock()
	ceiling := processCeiling(limit.Cur)
	return unix.Prlimit(pid, unix.RLIMIT_NPROC, &unix.Rlimit{Cur: ceiling, Max: ceiling}, nil)
}
