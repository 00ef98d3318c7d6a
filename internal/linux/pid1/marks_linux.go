package pid1

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/linux/forkexec"
	"github.com/carrel-sandbox/carrel/internal/linux/forkexec/child"
)

// A timeout must kill all that one command has started and nothing else. Process
// groups and sessions can be left, and a cgroup cannot always be had. So each
// command is marked with a resource limit that has no other use. Every descendant
// inherits it, and the seccomp filter lets none change it.

// MarkResource returns the limit that holds the mark. A nested sandbox leaves the usual one to the carrel inside.
func MarkResource(nested, gVisor bool) int {
	if gVisor {
		return unix.RLIMIT_RSS // it lets neither of the others be set
	}
	if nested {
		return unix.RLIMIT_RTTIME
	}
	return unix.RLIMIT_LOCKS
}

// firstMark is too large to limit anything. The mark of command N is this plus N.
const firstMark = 1 << 48

type marks struct {
	// Resource is from MarkResource. Set it before the first command starts.
	Resource int
	// spawning keeps init's own limit as it is until the fork has inherited it.
	spawning sync.Mutex
	// killing lets one goroutine at a time pause init's reaping.
	killing    sync.Mutex
	everMarked atomic.Bool
}

// HasMarked reports whether any command but the main one was ever started.
func (i *Init) HasMarked() bool { return i.everMarked.Load() }

// SpawnMarked is Spawn for a command other than the main one.
func (i *Init) SpawnMarked(id uint64, list *forkexec.List) (*Child, error) {
	i.spawning.Lock()
	defer i.spawning.Unlock()
	select {
	case <-i.dead:
		return nil, backend.ErrDead
	default:
	}
	if !i.everMarked.Load() {
		if _, err := i.childPids(); err != nil {
			return nil, fmt.Errorf("cannot follow a command's processes: %w; "+
				"that takes a kernel with CONFIG_PROC_CHILDREN, and /proc without hidepid", err)
		}
		i.everMarked.Store(true)
	}
	err := unix.Prlimit(i.Pid(), i.Resource, &unix.Rlimit{Cur: firstMark + id, Max: unix.RLIM_INFINITY}, nil)
	if err != nil {
		return nil, fmt.Errorf("cannot mark a command's processes: %w; start the sandbox with `ulimit -x unlimited`, "+
			"and with `ulimit -R unlimited` for nested", err)
	}
	return i.Spawn(list, 0)
}

// CommandOf returns the id of the command that a process descends from, or 0.
func (i *Init) CommandOf(pid int) uint64 {
	var limit unix.Rlimit
	if unix.Prlimit(pid, i.Resource, nil, &limit) != nil || limit.Cur < firstMark || limit.Cur >= 2*firstMark {
		return 0
	}
	return limit.Cur - firstMark
}

// childPids returns the pids of init's children, zombies too.
func (i *Init) childPids() ([]int, error) {
	list, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", i.Pid()))
	var pids []int
	for word := range strings.FieldsSeq(string(list)) {
		pid, _ := strconv.Atoi(word)
		pids = append(pids, pid)
	}
	return pids, err
}

// KillCommand kills every process that descends from a command, and waits for that.
//
// The parent of such a process is another of them, or init, which adopts orphans.
// So it is enough to kill init's marked children until no new one appears. init
// reaps nothing meanwhile: a process that forks and exits to dodge the search
// leaves a marked zombie behind, and so causes another round.
func (i *Init) KillCommand(id uint64) error {
	i.killing.Lock()
	defer i.killing.Unlock()
	if _, err := i.Ask(child.Request{Op: child.PauseReaping}, nil).Wait(); err != nil {
		return nil // the whole sandbox has ended
	}
	defer func() { _ = i.Tell(child.Request{Op: child.ResumeReaping}, nil) }()

	seen := map[int]bool{}
	for {
		pids, err := i.childPids()
		if err != nil {
			return fmt.Errorf("cannot find a command's processes: %w", err)
		}
		var killed []int
		for _, pid := range pids {
			if !seen[pid] && i.CommandOf(pid) == id {
				i.killWithGroup(pid)
				killed = append(killed, pid)
			}
			seen[pid] = true
		}
		if len(killed) == 0 {
			return nil
		}
		if err := awaitExits(killed); err != nil {
			return err
		}
	}
}

// killWithGroup is quicker than a fork bomb, since the kernel signals a group's new members too.
// Each command has a session of its own, so no other command's process can be in the group.
func (i *Init) killWithGroup(pid int) {
	// Just after the fork, the group is still init's.
	if group, err := unix.Getpgid(pid); err == nil && group > 1 && group != i.Pid() {
		_ = unix.Kill(-group, unix.SIGKILL)
	}
	_ = unix.Kill(pid, unix.SIGKILL)
}

// awaitExits returns once each process is a zombie. Its children are init's by then.
func awaitExits(pids []int) error {
	const patience = 10 * time.Second
	deadline := time.Now().Add(patience)
	for _, pid := range pids {
		for pause := 50 * time.Microsecond; !hasExited(pid); pause = min(2*pause, 20*time.Millisecond) {
			if time.Now().After(deadline) {
				return fmt.Errorf("process %d was killed, but is stuck in the kernel", pid)
			}
			time.Sleep(pause)
		}
	}
	return nil
}

// hasExited is true once all of a process's threads have.
func hasExited(pid int) bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return err != nil || strings.Contains(string(status), "\nState:\tZ") && strings.Contains(string(status), "\nThreads:\t1\n")
}
