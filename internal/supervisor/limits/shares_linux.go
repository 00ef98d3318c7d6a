package limits

import (
	"cmp"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/gvisor"
)

// shareOf returns the part of an allowance of the user's that one sandbox with limits may take.
func shareOf(allowance int64) int64 { return max(allowance/4, min(allowance, 1)) }

func sysctl(name string) int64 { return field(contents("/proc/sys/"+name), "") }

// SharesFor returns the shares of a sandbox with these limits, or nil if it has none. gVisor counts none of these.
func SharesFor(set []Limit, nested bool) *Shares {
	if len(set) == 0 || gvisor.IsKernel() {
		return nil
	}
	shares := &Shares{
		Counters:  map[string]int64{},
		Terminals: shareOf(max(0, sysctl("kernel/pty/max")-sysctl("kernel/pty/reserve"))),
	}
	// In a user namespace, as in a rootless container, /proc/sys/user does not show the host's lower bound.
	add := func(name string, outer int64) {
		if own := sysctl("user/" + name); own > 0 {
			shares.Counters[name] = shareOf(min(own, cmp.Or(outer, own)))
		}
	}
	add("max_inotify_instances", sysctl("fs/inotify/max_user_instances"))
	add("max_inotify_watches", sysctl("fs/inotify/max_user_watches"))
	if nested {
		// The kernel's default for each kind.
		usual := sysctl("kernel/threads-max") / 2
		for _, kind := range []string{"user", "mnt", "pid", "net", "ipc", "uts", "cgroup", "time"} {
			add("max_"+kind+"_namespaces", usual)
		}
	}
	return shares
}

// limitShares bounds the queued signals and the message queues, which are counted against rlimits.
func (l *Limiter) limitShares() {
	if l.target.Init == 0 || gvisor.IsKernel() {
		return
	}
	for _, resource := range []int{unix.RLIMIT_SIGPENDING, unix.RLIMIT_MSGQUEUE} {
		var own unix.Rlimit
		if unix.Getrlimit(resource, &own) == nil && own.Cur <= maxAmount {
			share := shareOf(int64(own.Cur))
			l.kernel.rlimits = append(l.kernel.rlimits, rlimit{resource, func() int64 { return share }})
		}
	}
}

// hostMemory returns the size of the machine's memory.
func hostMemory() int64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // it cannot fail
	return int64(info.Totalram) * int64(info.Unit)
}
