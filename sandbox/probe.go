package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/supervisor/limits"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/profiles"
)

// Support is what one backend does on this host.
type Support struct {
	Backend string
	Weak    bool
	// Err is nil if the backend works. Otherwise Mend may give the remedy.
	Err  error
	Mend string
	// Losses are what it does not enforce here.
	Losses []string
	// Limits has an entry for each key of a profile's limits, if the backend works.
	Limits []LimitSupport
}

// LimitSupport is how one limit is enforced.
type LimitSupport struct {
	Key string
	// Mechanism is empty if the limit is refused.
	Mechanism string
	// Detail says how tightly it is enforced, or why not, with the remedy.
	Detail string
}

// Probe builds a sandbox with each of this system's backends, in the order that
// auto tries them, and runs a command in it. args must succeed with nothing
// granted but its own program and the system's files.
func Probe(ctx context.Context, args ...string) []Support {
	var all []Support
	for _, b := range backends() {
		if b.New == nil {
			continue
		}
		support := Support{Backend: b.Name, Weak: b.Weak, Losses: b.Losses(&mount.Plan{})}
		support.Err = probe(ctx, b, args)
		if unavailable, ok := errors.AsType[backend.Unavailable](support.Err); ok {
			support.Err = unavailable.Cause
			support.Mend = unavailable.Remedy
		}
		if support.Err == nil {
			support.Limits = probeLimits(ctx, b, args)
		}
		all = append(all, support)
	}
	return all
}

func probe(ctx context.Context, b *backend.Backend, args []string) error {
	if len(args) == 0 {
		return os.ErrInvalid
	}
	return succeed(ctx, trial(b, args))
}

func trial(b *backend.Backend, args []string) *Cmd {
	return &Cmd{Args: args, only: b, Profile: &profiles.Profile{
		Workdir:    profiles.Text{Value: "/usr"},
		Filesystem: profiles.Filesystem{Read: []profiles.Path{{Path: args[0]}, {Path: "/usr"}}},
	}}
}

func succeed(ctx context.Context, cmd *Cmd) error {
	result, err := cmd.Run(ctx)
	if err == nil && result.ExitCode != 0 {
		err = fmt.Errorf("a command inside ended with status %d", result.ExitCode)
	}
	return err
}

// probeLimits runs the command under every limit, and again without each that is refused.
func probeLimits(ctx context.Context, b *backend.Backend, args []string) (all []LimitSupport) {
	var set profiles.Limits
	keys := []limits.Key{limits.Memory, limits.Processes, limits.CPUs, limits.Time, limits.Tmp, limits.FileSize}
	settings := []*profiles.Text{&set.Memory, &set.Processes, &set.CPUs, &set.Time, &set.Tmp, &set.FileSize}
	for i, ample := range []string{"1GiB", "1000", "1", "1h", "1GiB", "1GiB"} {
		settings[i].Value = ample
		all = append(all, LimitSupport{Key: string(keys[i])})
	}
	for {
		cmd := trial(b, args)
		cmd.Profile.Limits = set
		err := succeed(ctx, cmd)
		if refusal, ok := errors.AsType[limits.Refusal](err); ok {
			i := slices.Index(keys, refusal.Key)
			settings[i].Value = ""
			all[i].Detail = refusal.Cause.Error() + "; " + refusal.Remedy
			continue
		}
		if err != nil {
			for i := range all {
				all[i].Detail = cmp.Or(all[i].Detail, err.Error())
			}
			return all
		}
		for _, e := range cmd.sandbox.walls.limiter.Enforced {
			all[slices.Index(keys, e.Key)] = LimitSupport{string(e.Key), string(e.By), e.Behaviour()}
		}
		return all
	}
}
