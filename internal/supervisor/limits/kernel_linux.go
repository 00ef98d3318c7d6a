package limits

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/gvisor"
)

// kernelLimits is the part of a Limiter that Linux enforces.
type kernelLimits struct {
	groups []*cgroup
	// noGroup says why a limit has no cgroup.
	noGroup error
	// rlimits are set on each command.
	rlimits []rlimit
	// oom is set if a cgroup of v1 limits the memory.
	oom *oomListener
}

type rlimit struct {
	resource int
	// value is asked for each command, since it can depend on init's threads.
	value func() int64
}

// makeCgroups makes cgroups for as many of the limits as it can.
func (l *Limiter) makeCgroups(set []Limit) {
	var wanted []Key
	for _, limit := range set {
		if controller(limit.Key) != "" {
			wanted = append(wanted, limit.Key)
		}
	}
	// The cgroups of gVisor take any limit, and enforce none.
	if len(wanted) > 0 && l.target.Init != 0 && !gvisor.IsKernel() {
		l.kernel.groups, l.kernel.noGroup = makeGroups(wanted, l.target)
	}
}

func (l *Limiter) applyInKernel(limit Limit) (Mechanism, error) {
	if l.target.Init == 0 {
		return "", Refusal{
			Limit:  limit,
			Cause:  errors.New("this backend enforces only time and tmp"),
			Remedy: "remove the key, or choose another backend",
		}
	}
	for _, group := range l.kernel.groups {
		if !slices.Contains(group.keys, limit.Key) {
			continue
		}
		if err := l.applyToCgroup(group, limit); err != nil {
			return "", fmt.Errorf("cannot set %s: %w", limit.Rule(), err)
		}
		return group.by, nil
	}
	return l.applyWithoutCgroup(limit)
}

func (l *Limiter) applyWithoutCgroup(limit Limit) (Mechanism, error) {
	if (limit.Key == Memory || limit.Key == CPUs) && gvisor.IsKernel() {
		return "", Refusal{
			Limit:  limit,
			Cause:  errors.New("gVisor enforces no cgroup, and does not show what a process's memory is made of"),
			Remedy: "remove the key and limit the container instead",
		}
	}
	switch limit.Key {
	case FileSize:
		l.kernel.rlimits = append(l.kernel.rlimits, rlimit{unix.RLIMIT_FSIZE, func() int64 { return limit.Amount }})
		return Rlimit, nil
	case CPUs:
		// The command could widen an affinity, and would notice being stopped and continued.
		why := cmp.Or(l.kernel.noGroup, errors.New("none here has the cpu controller"))
		return "", Refusal{
			Limit: limit,
			Cause: fmt.Errorf("it takes a cgroup, and %w", why),
			Remedy: "remove the key and limit the container or service instead, " +
				"or give carrel a cgroup, as with Delegate=yes under systemd",
		}
	}
	if _, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", l.target.Init)); err != nil {
		return "", Refusal{
			Limit:  limit,
			Cause:  fmt.Errorf("no cgroup is available, and the processes cannot be listed: %w", err),
			Remedy: "give carrel a cgroup, or a /proc without hidepid on a kernel with CONFIG_PROC_CHILDREN",
		}
	}
	if limit.Key == Memory {
		l.pollMemory(limit)
		return Polling, nil
	}
	return l.limitProcesses(limit), nil
}

func (l *Limiter) admit(command uint64, pid int) error {
	for _, group := range l.kernel.groups {
		if err := group.admit(command, pid); err != nil {
			return err
		}
	}
	for _, r := range l.kernel.rlimits {
		if err := lowerRlimit(pid, r.resource, uint64(r.value())); err != nil {
			return os.NewSyscallError("prlimit", err)
		}
	}
	return nil
}

// lowerRlimit never raises a limit that the caller has, though root could.
func lowerRlimit(pid, resource int, value uint64) error {
	var old unix.Rlimit
	if err := unix.Prlimit(pid, resource, nil, &old); err != nil {
		return err
	}
	return unix.Prlimit(pid, resource, &unix.Rlimit{Cur: min(old.Cur, value), Max: min(old.Max, value)}, nil)
}

func (k *kernelLimits) stopListening() {
	if k.oom != nil {
		k.oom.events.Close()
	}
}

func (k *kernelLimits) close() error {
	k.stopListening()
	var first error
	for _, group := range k.groups {
		err := group.remove()
		first = cmp.Or(first, err)
	}
	k.groups = nil
	return first
}
