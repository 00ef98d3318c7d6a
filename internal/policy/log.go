package policy

import (
	"path/filepath"

	"github.com/carrel-sandbox/carrel/internal/event"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/profiles"
)

// logPresence tells a descriptor, which may stand for no file, from a file that the run will create.
func logPresence(log string) mount.Presence {
	if _, ok := event.Descriptor(log); ok {
		return mount.Optional
	}
	return mount.Promised
}

func (r *resolver) resolveLog() error {
	if r.profile.Log.Value == "" {
		return nil
	}
	log, err := r.location(r.profile.Log)
	if err != nil {
		return err
	}
	if _, isDescriptor := event.Descriptor(log); isDescriptor {
		r.policy.Log = log
		return nil
	}
	r.policy.Log, err = r.policy.Files.Outside(log)
	if err != nil {
		return r.profile.Log.Origin.Errorf("%w", err)
	}
	return nil
}

// LogOfRefused returns the agent's name and log for a profile that does not resolve. There is no policy to say which
// symlinks are safe, so it follows none.
func LogOfRefused(profile *profiles.Profile, who Caller) (name, log string) {
	name, err := profile.AgentName()
	if err != nil || profile.Log.Value == "" {
		return "", ""
	}
	log, err = newExpander(profile, who).location(profile.Log)
	if err != nil {
		return "", ""
	}
	return name, filepath.Clean(log)
}
