package policy

import (
	"path/filepath"

	"github.com/carrel-sandbox/carrel/internal/event"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/profiles"
)

func logPresence(log string) mount.Presence {
	if _, ok := event.Descriptor(log); ok {
		return mount.Optional
	}
	return mount.Promised
}

func (r *resolver) resolveLog(files *mount.Policy) (string, error) {
	if r.profile.Log.Value == "" {
		return "", nil
	}
	log, err := r.location(r.profile.Log)
	if _, isDescriptor := event.Descriptor(log); err != nil || isDescriptor {
		return log, err
	}
	if log, err = files.Outside(log); err != nil {
		return "", r.profile.Log.Origin.Errorf("%w", err)
	}
	return log, nil
}

// LogOfRefused returns the agent's name and log for a profile that does not
// resolve. With no policy to say which links are safe, it follows none.
func LogOfRefused(profile *profiles.Profile, who Caller) (name, log string) {
	name, err := profile.AgentName()
	if err != nil || profile.Log.Value == "" {
		return "", ""
	}
	if log, err = (&resolver{profile: profile, caller: who}).location(profile.Log); err != nil {
		return "", ""
	}
	return name, filepath.Clean(log)
}
