package policy

import (
	"slices"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/supervisor/limits"
	"github.com/carrel-sandbox/carrel/mount"
)

// privateSize returns the bound on each private folder, or 0.
func privateSize(all []limits.Limit, stays bool) (size int64) {
	for _, limit := range all {
		if limit.Key == limits.Tmp {
			return limit.Amount
		}
		// Killing a command does not free its files. If they could fill the memory, not even rm would start.
		if limit.Key == limits.Memory && stays {
			size = limit.Amount / 4 * 3
		}
	}
	return size
}

// checkLimitsCannotBeLifted refuses a write grant of the cgroups. A cgroup's files belong to the user who made it,
// and writing them needs no capability.
func (p *Policy) checkLimitsCannotBeLifted() error {
	for _, limit := range p.Limits {
		usesCgroup := limit.Key == limits.Memory || limit.Key == limits.Processes || limit.Key == limits.CPUs
		if usesCgroup && p.writesCgroups() {
			return limit.Setting.Origin.Errorf(
				"the command could lift this, as it may write in %s; grant that for reading only", limits.Root)
		}
	}
	return nil
}

func (p *Policy) writesCgroups() bool {
	return p.Files.Write(limits.Root).Allowed || slices.ContainsFunc(p.Plan.Steps, func(step mount.Step) bool {
		return step.Op == mount.BindWrite && fsutil.Beneath(step.Path, limits.Root)
	})
}
