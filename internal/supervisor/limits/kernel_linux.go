package limits

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// kernelLimits is what Linux does for a Limiter.
type kernelLimits struct {
	groups []*cgroup
	// noGroup says why a limit has no cgroup.
	noGroup error
	// alarm wakes on a lack of memory, under cgroup v1.
	alarm *os.File
	// afterStart undoes, for init alone, what the command had to inherit.
	afterStart []func() error
}

// enclose makes cgroups for as many of the limits as it can.
func (l *Limiter) enclose(set []Limit) {
	wanted := slices.DeleteFunc(slices.Clone(set), func(limit Limit) bool { return controller(limit.Key) == "" })
	if len(wanted) > 0 && l.target.Init != 0 {
		l.kernel.groups, l.kernel.noGroup = makeGroups(wanted, l.target)
	}
}

func (l *Limiter) apply(limit Limit) (Mechanism, error) {
	if l.target.Init == 0 {
		return "", Refusal{limit, errors.New("this backend holds only time and tmp"), "remove the key, or choose another backend"}
	}
	for _, group := range l.kernel.groups {
		if slices.Contains(group.keys, limit.Key) {
			if err := l.applyToCgroup(group, limit); err != nil {
				return "", fmt.Errorf("cannot set %s: %w", limit.Rule(), err)
			}
			return group.by, nil
		}
	}
	switch limit.Key {
	case FileSize:
		return Rlimit, lower(l.target.Init, unix.RLIMIT_FSIZE, limit.Amount, limit.Amount)
	case CPUs:
		// The command could widen an affinity, and would notice being stopped and continued.
		return "", Refusal{limit, fmt.Errorf("it takes a cgroup, and %w", cmp.Or(l.kernel.noGroup, errors.New("none here has the cpu controller"))),
			"remove the key and limit the container or service instead, or give carrel a cgroup, as with Delegate=yes under systemd"}
	}
	if _, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", l.target.Init)); err != nil {
		return "", Refusal{limit, fmt.Errorf("there is no cgroup to be had, and no way to watch: %w", err),
			"give carrel a cgroup, or a /proc without hidepid on a kernel with CONFIG_PROC_CHILDREN"}
	}
	if limit.Key == Memory {
		l.pollers = append(l.pollers, l.memoryPoller(limit))
		return Polling, nil
	}
	return l.limitProcesses(limit)
}

// releaseInit keeps init from being starved, counted or killed with the command.
func (l *Limiter) releaseInit() error {
	var err error
	for _, group := range l.kernel.groups {
		err = cmp.Or(err, group.release(l.target.Init))
	}
	for _, undo := range l.kernel.afterStart {
		err = cmp.Or(err, undo())
	}
	if l.kernel.alarm != nil {
		l.watchers.Go(l.listenForAlarm)
	}
	if err != nil && !errors.Is(err, unix.ESRCH) { // a quick command is over already
		return fmt.Errorf("cannot take init out of the command's limits: %w", err)
	}
	return nil
}

func (k *kernelLimits) stopListening() { k.alarm.Close() }

func (k *kernelLimits) close() (err error) {
	k.stopListening()
	for _, group := range k.groups {
		err = cmp.Or(err, group.remove())
	}
	k.groups = nil
	return err
}

// lower never raises a limit that the caller has, though root could.
func lower(pid, resource int, soft, hard int64) error {
	var limit unix.Rlimit
	err := unix.Prlimit(pid, resource, nil, &limit)
	if err == nil {
		err = unix.Prlimit(pid, resource, &unix.Rlimit{Cur: min(limit.Cur, uint64(soft)), Max: min(limit.Max, uint64(hard))}, nil)
	}
	return os.NewSyscallError("prlimit", err)
}
