package limits

import (
	"cmp"
	"fmt"
	"io/fs"
	"time"

	"golang.org/x/sys/unix"
)

// eventsPause only delays the report: the kernel enforces the limit meanwhile.
const eventsPause = 250 * time.Millisecond

// controller returns the name of the cgroup controller that enforces a key, or "".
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
	return g.limitCPU(limit)
}

func (g *cgroup) limitCPU(limit Limit) error {
	quota, period := limit.cpuQuota()
	if g.by != CgroupV1 {
		return g.limited.write("cpu.max", fmt.Sprint(quota, " ", period))
	}
	if err := g.limited.set("cpu.cfs_period_us", period); err != nil {
		return err
	}
	// EINVAL means that a cgroup above allows less, and its limit applies.
	return ignore(g.limited.set("cpu.cfs_quota_us", quota), unix.EINVAL)
}

// counters is the cgroup whose files count events. v1 counts them only where the process is.
func (g *cgroup) counters() folder {
	if g.by == CgroupV1 {
		return g.inside()
	}
	return g.limited
}

func (l *Limiter) limitMemoryOf(g *cgroup, limit Limit) error {
	if err := g.limitMemory(limit.Amount); err != nil {
		return err
	}
	if l.stays() {
		return l.killOneCommandOnOOM(g, limit)
	}
	return l.killSandboxOnOOM(g, limit)
}

// limitMemory also keeps the processes out of swap, where the kernel accounts for that.
func (g *cgroup) limitMemory(bytes int64) error {
	if g.by != CgroupV1 {
		return cmp.Or(
			g.limited.set("memory.max", bytes),
			ignore(g.limited.set("memory.swap.max", 0), fs.ErrNotExist))
	}
	return cmp.Or(
		g.limited.set("memory.limit_in_bytes", bytes),
		g.limited.set("memory.swappiness", 0),
		g.inside().set("memory.swappiness", 0),
		ignore(g.limited.set("memory.memsw.limit_in_bytes", bytes), fs.ErrNotExist))
}

func (l *Limiter) limitProcessesOf(g *cgroup, limit Limit) error {
	reported := false
	l.addPoller(func(uint64) (*Violation, time.Duration) {
		if !reported && field(g.counters().read("pids.events"), "max") > 0 {
			reported = true
			l.target.Reached(limit)
		}
		return nil, eventsPause
	})
	return g.limited.set("pids.max", limit.Amount)
}
