package policy

import (
	"os"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/profiles"
)

// CreateWorkdir creates the profile's workdir if it is missing, and if the profile would then be valid.
func CreateWorkdir(profile *profiles.Profile, who Caller, system mount.System) error {
	if profile.Workdir.Value == "" {
		return nil
	}
	r, err := newResolver(profile, who, system)
	if err != nil {
		return err
	}
	r.foreseeIfMissing(r.workdir)
	if len(r.foreseen) == 0 {
		return nil
	}
	p, err := r.resolve()
	if err != nil {
		return err
	}
	// The folder above may be an agent's, so no link that it could have planted is followed.
	canonical, err := p.Files.Outside(r.workdir)
	if err != nil {
		return profile.Workdir.Origin.Errorf("%w", err)
	}
	folder, err := fsutil.MkdirAllNoFollow(canonical)
	if err != nil {
		return profile.Workdir.Origin.Errorf("cannot create the working directory %s: %w", canonical, err)
	}
	return os.NewFile(uintptr(folder), canonical).Close()
}
