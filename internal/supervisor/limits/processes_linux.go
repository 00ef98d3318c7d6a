package limits

import (
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/gvisor"
)

const (
	processesPause = 50 * time.Millisecond
	// pauseBesideRlimit is longer, since the count is then mostly for the log.
	pauseBesideRlimit = 500 * time.Millisecond
)

// limitProcesses does without a cgroup. It polls even beside an rlimit, from which
// the kernel exempts a user who is root outside this namespace.
func (l *Limiter) limitProcesses(limit Limit) Mechanism {
	// Without namespaces the rlimit would count all of the user's processes.
	hasRlimit := l.target.Scratch == "" && os.Getuid() != 0 && countsByNamespace() && !gvisor.IsKernel()
	reported := false
	l.addPoller(func(uint64) (*Violation, time.Duration) {
		allowed := limit.Amount
		if hasRlimit {
			// init forks each command even at the limit, so that an operator can still end a fork bomb.
			allowed += l.commandsBeyondRlimit()
		}
		tasks := l.countTasks(allowed)
		// A count takes time, and may include both a process and the one that replaced it.
		if tasks > allowed && l.countTasks(allowed) > allowed {
			return l.blame(limit, "it had more than "+limit.Setting.Value+" processes and threads", l.tasksByCommand), 0
		}
		if !hasRlimit {
			return nil, processesPause
		}
		if !reported && tasks >= limit.Amount {
			reported = true
			l.target.Reached(limit)
		}
		return nil, pauseBesideRlimit
	})
	if !hasRlimit {
		return Polling
	}
	// The kernel counts init's threads too, as they belong to the same user.
	withInit := func() int64 { return limit.Amount + process(l.target.Init).threads() }
	l.kernel.rlimits = append(l.kernel.rlimits, rlimit{unix.RLIMIT_NPROC, withInit})
	return Rlimit
}

// commandsBeyondRlimit bounds the processes that init has forked without regard to the rlimit:
// for each running command but one, its own and the leader of its terminal's session.
func (l *Limiter) commandsBeyondRlimit() int64 {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return 2 * int64(max(0, len(l.running)-1))
}

// countTasks counts the threads and zombies of the sandbox, until they are more than enough.
func (l *Limiter) countTasks(enough int64) (tasks int64) {
	for m := range descendants(l.target.Init) {
		tasks += int64(len(m.tasks))
		if tasks > enough {
			break
		}
	}
	return tasks
}

func (l *Limiter) tasksByCommand() shares {
	// A fork bomb could outrun a complete count.
	const enough = 100_000
	use := shares{}
	counted := 0
	for m := range descendants(l.target.Init) {
		use[l.commandOf(m)] += int64(len(m.tasks))
		counted++
		if counted > enough {
			break
		}
	}
	return use
}

// countsByNamespace reports whether RLIMIT_NPROC counts within a user namespace, as it has since Linux 5.14.
func countsByNamespace() bool {
	var system unix.Utsname
	var major, minor int
	_ = unix.Uname(&system) // it cannot fail
	_, _ = fmt.Sscanf(unix.ByteSliceToString(system.Release[:]), "%d.%d", &major, &minor)
	return slices.Compare([]int{major, minor}, []int{5, 14}) >= 0
}
