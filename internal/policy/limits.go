package policy

import (
	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/supervisor/limits"
	"github.com/carrel-sandbox/carrel/mount"
)

func (r *resolver) resolveLimits(p *Policy) (err error) {
	p.Limits, err = limits.Parse(r.profile.Limits)
	for _, limit := range p.Limits {
		if limit.Key == limits.Tmp {
			p.Plan.PrivateSize = limit.Amount
		} else if (limit.Key == limits.Memory || limit.Key == limits.Processes || limit.Key == limits.CPUs) && writesCgroups(p) {
			return limit.Setting.Origin.Errorf("the command could lift this, as it may write in %s; grant that for reading only", limits.Root)
		}
	}
	return err
}

// writesCgroups matters because a cgroup's files belong to whoever made it, and need no capability.
func writesCgroups(p *Policy) bool {
	for _, step := range p.Plan.Steps {
		if step.Op == mount.BindWrite && fsutil.Beneath(step.Path, limits.Root) {
			return true
		}
	}
	return p.Files.Write(limits.Root).Allowed
}
