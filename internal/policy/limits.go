package policy

import (
	"maps"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/policy/environ"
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

// resolveHints chooses what tells runtimes of the limits, less the variables that env.deny names.
func (r *resolver) resolveHints() error {
	hints := limits.HintsFor(r.policy.Limits)
	isDenied := func(name, _ string) bool { return environ.IsDenied(r.profile.Env, name) }
	maps.DeleteFunc(hints.Variables, isDenied)
	maps.DeleteFunc(hints.Options, isDenied)
	r.policy.hints = hints
	return nil
}

// addHints tells runtimes of the limits. Whatever the profile sets or passes wins.
func (p *Policy) addHints(env Environment) {
	for name, value := range p.hints.Variables {
		if _, isSet := env[name]; !isSet {
			env[name] = environ.Variable{Value: value}
		}
	}
	for name, options := range p.hints.Options {
		variable := env[name]
		variable.Value = strings.TrimSpace(options + " " + variable.Value)
		env[name] = variable
	}
}

// hintFiles returns the made-up cgroup files that show the limits. They are left out where the real ones are granted.
func (p *Policy) hintFiles() (files []mount.File) {
	for _, path := range slices.Sorted(maps.Keys(p.hints.Files)) {
		if !p.Files.Read(path).Allowed {
			files = append(files, mount.File{Path: path, Text: p.hints.Files[path]})
		}
	}
	return files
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
