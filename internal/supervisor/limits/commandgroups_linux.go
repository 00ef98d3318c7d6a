package limits

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"
)

// commandGroups gives each command of a sandbox that stays a memory cgroup of its own, below the
// one that has the limit. Its counters say which command the OOM killer has hit.
//
// A cgroup is used again once it is empty. A removed one would stay in the kernel's
// memory for as long as any page that it was charged for stays in the page cache.
type commandGroups struct {
	parent    *cgroup
	limit     Limit
	isRunning func(command uint64) bool

	mutex  sync.Mutex
	groups []*commandGroup
}

type commandGroup struct {
	folder
	command uint64
	// oomKills is the value of the cgroup's counter that has been dealt with.
	oomKills int64
	// reported means that the command has been killed. The counter can still rise while it dies.
	reported bool
}

func (c *commandGroups) admit(command uint64, pid int) error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	group, err := c.emptyGroup()
	if err != nil {
		return err
	}
	*group = commandGroup{folder: group.folder, command: command, oomKills: oomKills(group.folder, c.parent.by)}
	return group.admit(pid)
}

func (c *commandGroups) emptyGroup() (*commandGroup, error) {
	for _, group := range c.groups {
		if !c.isRunning(group.command) && len(group.members()) == 0 {
			return group, nil
		}
	}
	group := &commandGroup{folder: c.parent.limited.child(fmt.Sprint("command-", len(c.groups)))}
	if err := ignore(group.make(), os.ErrExist); err != nil {
		return nil, err
	}
	if c.parent.by != CgroupV1 {
		if err := group.set("memory.oom.group", 1); err != nil {
			return nil, err
		}
	}
	c.groups = append(c.groups, group)
	return group, nil
}

// measure returns a violation for a command of which the OOM killer has killed a process.
func (c *commandGroups) measure(ending uint64) (*Violation, time.Duration) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, group := range c.groups {
		if group.reported || ending != 0 && group.command != ending {
			continue
		}
		if oomKills(group.folder, c.parent.by) > group.oomKills {
			group.reported = true
			return &Violation{Limit: c.limit, Cause: tooMuchMemory(c.limit), Command: group.command}, 0
		}
	}
	if ending != 0 {
		return nil, 0
	}
	return nil, c.steerOOMKiller()
}

// steerOOMKiller makes the kernel choose the largest command, and not the largest process.
// It returns the time until that should be done again.
//
// The kernel scores a process by its own memory, plus oom_score_adj thousandths of the
// limit. So each process is given the share of the limit that the rest of its command has.
func (c *commandGroups) steerOOMKiller() time.Duration {
	inUse := slices.DeleteFunc(slices.Clone(c.groups), func(g *commandGroup) bool { return len(g.members()) == 0 })
	if len(inUse) < 2 {
		return eventsPause
	}
	// The commands inherit this process's own adjustment, and may not be able to go below it.
	base := field(contents("/proc/self/oom_score_adj"), "")
	for _, group := range inUse {
		ofCommand := c.stat(group.folder, "anon", "total_rss")
		for _, pid := range group.members() {
			p := process(pid)
			ofOthers := max(0, ofCommand-1024*field(p.read("status"), "RssAnon:"))
			p.setOOMScoreAdjustment(base + ofOthers/(c.limit.Amount/1000))
		}
	}
	used := c.stat(c.parent.limited, "anon", "total_rss") + c.stat(c.parent.limited, "shmem", "total_shmem")
	// Twice as often as pollMemory, since the scores must be right before the limit is reached.
	return min(timeToFill(c.limit.Amount-used)/2, eventsPause)
}

// stat returns an entry of memory.stat, which has different names in the two versions.
func (c *commandGroups) stat(f folder, v2Name, v1Name string) int64 {
	name := v2Name
	if c.parent.by == CgroupV1 {
		name = v1Name
	}
	return field(f.read("memory.stat"), name+" ")
}

// setOOMScoreAdjustment fails for a process that has ended or is not dumpable. The limit is enforced all the same.
func (p process) setOOMScoreAdjustment(value int64) {
	const highest = 1000
	_ = folder(p.path("")).write("oom_score_adj", strconv.FormatInt(min(value, highest), 10))
}
