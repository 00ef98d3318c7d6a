package limits

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// At a cgroup's limit, the kernel's OOM killer kills one process. The others would
// run on as if that one had merely failed, so carrel has them killed too.

// oomKills returns how many of a cgroup's processes the OOM killer has killed.
func oomKills(f folder, by Mechanism) int64 {
	events := "memory.events"
	if by == CgroupV1 {
		events = "memory.oom_control"
	}
	// With the space, since v1 lists oom_kill_disable first.
	return field(f.read(events), "oom_kill ")
}

func (l *Limiter) killSandboxOnOOM(g *cgroup, limit Limit) error {
	violation := &Violation{Limit: limit, Cause: tooMuchMemory(limit)}
	p := l.addPoller(func(uint64) (*Violation, time.Duration) {
		if oomKills(g.counters(), g.by) > 0 {
			return violation, eventsPause
		}
		return nil, eventsPause
	})
	p.afterEachCommand = true
	if g.by != CgroupV1 {
		return g.limited.set("memory.oom.group", 1)
	}
	return l.notifyOfOOM(g, func() {
		// The event also comes for a cgroup above, which some other sandbox may have filled.
		if field(g.limited.read("memory.max_usage_in_bytes"), "") >= limit.Amount-limit.Amount/16 {
			l.kill(violation)
		}
	})
}

func (l *Limiter) killOneCommandOnOOM(g *cgroup, limit Limit) error {
	g.commands = &commandGroups{parent: g, limit: limit, isRunning: l.isRunning}
	p := l.addPoller(g.commands.measure)
	p.afterEachCommand = true
	if g.by != CgroupV1 {
		return g.limited.write("cgroup.subtree_control", "+memory")
	}
	return l.notifyOfOOM(g, func() {
		// The event comes just before the kernel chooses its victim.
		for pause := time.Millisecond; pause < minPause && l.sleep(pause); pause *= 2 {
			l.check(p, 0)
		}
	})
}

// oomListener is for v1, which cannot kill a whole cgroup by itself as v2 does with memory.oom.group.
type oomListener struct {
	events *os.File
	handle func()
}

func (l *Limiter) notifyOfOOM(g *cgroup, handle func()) error {
	control, err := os.Open(string(g.limited.child("memory.oom_control")))
	if err != nil {
		return err
	}
	defer control.Close()
	events, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return err
	}
	l.kernel.oom = &oomListener{events: os.NewFile(uintptr(events), "OOM events"), handle: handle}
	// If this fails, polling sees the kill a little later.
	_ = g.limited.write("cgroup.event_control", fmt.Sprint(events, " ", control.Fd()))
	return nil
}

func (l *Limiter) listenForOOM() {
	oom := l.kernel.oom
	if oom == nil {
		return
	}
	l.goroutines.Go(func() {
		for {
			if _, err := oom.events.Read(make([]byte, 8)); err != nil {
				return
			}
			oom.handle()
		}
	})
}

func (l *Limiter) isRunning(command uint64) bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	_, isRunning := l.running[command]
	return isRunning
}
