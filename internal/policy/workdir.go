package policy

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/profiles"
)

// checkDefaultWorkdir keeps a bare `carrel run` from granting the whole home folder.
func (r *resolver) checkDefaultWorkdir() error {
	if !slices.Contains(r.profile.Presets, profiles.DefaultPreset) || r.isForeseen(r.workdir) {
		return nil
	}
	origin := r.profile.Workdir.Origin
	workdir, err := filepath.EvalSymlinks(r.workdir)
	if err != nil {
		return origin.Errorf("cannot use the working directory: %w", err)
	}
	home, err := filepath.EvalSymlinks(r.user.home)
	if err != nil {
		home = r.user.home
	}
	if fsutil.Within(home, workdir) {
		return origin.Errorf("the default profile makes the working directory writable, and %s is or holds your "+
			"home folder; change to a project's folder, or name a profile with -p", workdir)
	}
	return nil
}

// resolveWorkdir checks that the command can start in its working directory.
func (r *resolver) resolveWorkdir() error {
	setting := r.profile.Workdir
	verdict := r.policy.Files.Read(r.workdir)
	r.policy.Workdir = verdict.Path
	// An empty private folder is the place to start only if the profile asks for it.
	if setting.Value != "" && verdict.Private && (r.workdir == "/tmp" || r.workdir == r.user.home) {
		return nil
	}
	info, err := os.Stat(r.workdir)
	switch {
	case err != nil && !r.isForeseen(r.workdir):
		return setting.Origin.Errorf("cannot use the working directory %s: %w", r.workdir, errors.Unwrap(err))
	case err == nil && !info.IsDir():
		return setting.Origin.Errorf("the working directory %s is not a folder", r.workdir)
	case verdict.Allowed:
		return nil
	case verdict.Rule != profiles.Origin{}:
		return verdict.Rule.Errorf("this denies the working directory %s; remove the rule, or choose another "+
			"with --cwd", verdict.Path)
	}
	return setting.Origin.Errorf("the working directory %s is not granted; add it to filesystem.write or "+
		"filesystem.read, or choose another with --cwd", verdict.Path)
}
