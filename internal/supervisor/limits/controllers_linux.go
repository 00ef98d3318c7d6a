package limits

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	cpuPeriod = 100 * time.Millisecond
	// eventsPause only delays the news: the kernel holds the limit meanwhile.
	eventsPause = 250 * time.Millisecond
)

func controller(key Key) string {
	return map[Key]string{Memory: "memory", Processes: "pids", CPUs: "cpu"}[key]
}

func (l *Limiter) applyToCgroup(g *cgroup, limit Limit) error {
	switch limit.Key {
	case Memory:
		return l.limitMemoryOf(g, limit)
	case Processes:
		return l.limitProcessesOf(g, limit)
	}
	quota, period := limit.Amount/int64(time.Second/cpuPeriod)/1000, cpuPeriod.Microseconds()
	if g.by != CgroupV1 {
		return g.limited.write("cpu.max", fmt.Sprint(quota, " ", period))
	}
	// EINVAL means that a cgroup above allows less, and that holds.
	return cmp.Or(g.limited.set("cpu.cfs_period_us", period), ignore(g.limited.set("cpu.cfs_quota_us", quota), unix.EINVAL))
}

// counters is where events show: v1 counts them only where the process is.
func (g *cgroup) counters() folder {
	if g.by == CgroupV1 {
		return g.inside()
	}
	return g.limited
}

// limitMemoryOf closes the way out through swap too, where the kernel has one.
func (l *Limiter) limitMemoryOf(g *cgroup, limit Limit) error {
	events := "memory.events"
	if g.by == CgroupV1 {
		events = "memory.oom_control"
	}
	l.pollers = append(l.pollers, func() (*Violation, time.Duration) {
		// With the space, since v1 lists oom_kill_disable first.
		if field(g.counters().read(events), "oom_kill ") > 0 {
			return tooMuchMemory(limit), 0
		}
		return nil, eventsPause
	})
	if g.by != CgroupV1 {
		return cmp.Or(g.limited.set("memory.max", limit.Amount), g.limited.set("memory.oom.group", 1),
			ignore(g.limited.set("memory.swap.max", 0), fs.ErrNotExist))
	}
	return cmp.Or(g.limited.set("memory.limit_in_bytes", limit.Amount), g.limited.set("memory.swappiness", 0), g.inside().set("memory.swappiness", 0),
		ignore(g.limited.set("memory.memsw.limit_in_bytes", limit.Amount), fs.ErrNotExist), l.setAlarm(g))
}

// setAlarm is for v1, which kills one process and lets the rest run on as if it had failed.
func (l *Limiter) setAlarm(g *cgroup) error {
	control, err := os.Open(string(g.limited.child("memory.oom_control")))
	if err != nil {
		return err
	}
	defer control.Close()
	alarm, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return err
	}
	l.kernel.alarm = os.NewFile(uintptr(alarm), "memory alarm")
	_ = g.limited.write("cgroup.event_control", fmt.Sprint(alarm, " ", control.Fd())) // without it, the poller is just later
	return nil
}

func (l *Limiter) listenForAlarm() {
	limit := l.Enforced[slices.IndexFunc(l.Enforced, func(h Enforcement) bool { return h.Key == Memory })].Limit
	g := l.kernel.groups[slices.IndexFunc(l.kernel.groups, func(g *cgroup) bool { return slices.Contains(g.keys, Memory) })]
	for {
		if _, err := l.kernel.alarm.Read(make([]byte, 8)); err != nil {
			return
		}
		// It also rings for a cgroup above, which some other sandbox may have filled.
		if field(g.limited.read("memory.max_usage_in_bytes"), "") >= limit.Amount-limit.Amount/16 {
			l.end(tooMuchMemory(limit))
		}
	}
}

func (l *Limiter) limitProcessesOf(g *cgroup, limit Limit) error {
	met := false
	l.pollers = append(l.pollers, func() (*Violation, time.Duration) {
		if !met && field(g.counters().read("pids.events"), "max") > 0 {
			met = true
			l.target.Reached(limit)
		}
		return nil, eventsPause
	})
	l.kernel.afterStart = append(l.kernel.afterStart, func() error { return g.limited.set("pids.max", limit.Amount) })
	return g.limited.set("pids.max", limit.Amount+process(l.target.Init).threads())
}
