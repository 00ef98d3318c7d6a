// Package policy resolves a profile, for one caller, into the one value that
// every backend and every report reads.
package policy

import (
	"cmp"
	"crypto/x509"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/filter"
	"github.com/carrel-sandbox/carrel/internal/caller"
	"github.com/carrel-sandbox/carrel/internal/supervisor/limits"
	"github.com/carrel-sandbox/carrel/internal/workspace/private"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/profiles"
)

// Caller is the environment, working directory and user that a profile is resolved for.
type Caller = caller.Caller

// Scratch names the folder that a run has on a backend without mounts.
func (p *Policy) Scratch(run string) private.Folder {
	return private.Name(p.Caller.Getenv("TMPDIR"), run)
}

// Policy is all that one sandbox may do.
type Policy struct {
	Name    string
	Workdir string
	Files   *mount.Policy
	Plan    *mount.Plan
	Hosts   *filter.Rules
	Limits  []limits.Limit
	// Inspection is nil unless some host has request rules or secrets.
	Inspection *filter.Inspection
	// SecretFiles are the canonical paths of the secrets' files.
	SecretFiles []string
	// Roots are trusted beside the system's.
	Roots []*x509.Certificate
	// Log is a canonical path, the name of a descriptor, or empty.
	Log string

	Caller                     Caller
	Home, Path                 string
	HasGitSettings, Quarantine bool

	source      *resolver
	temporary   string
	secretValue func(profiles.Secret) (string, error)
	passed      Environment
	set         map[string]string
}

// resolver holds what the parts of a policy are resolved against.
type resolver struct {
	profile *profiles.Profile
	name    string
	// workdir is absolute, but still spelled as it was written.
	workdir string
	user    account
	caller  Caller
	system  mount.System
	// granted are the rules that were added while the sandbox ran.
	granted []mount.Rule
	// foreseen are the missing folders that a report takes for empty ones.
	foreseen []string
	survey   *mount.Survey
}

// Resolve reads the host's files and this process's environment, and changes nothing.
// system is the one whose own files filesystem.system stands for.
func Resolve(profile *profiles.Profile, who Caller, system mount.System) (*Policy, error) {
	r, err := newResolver(profile, who)
	if err != nil {
		return nil, err
	}
	return r.resolve(system)
}

func (r *resolver) resolve(system mount.System) (*Policy, error) {
	profile := r.profile
	var err error
	r.system = system
	p := &Policy{Name: r.name, source: r, Home: r.user.home, temporary: cmp.Or(profile.Filesystem.Temporary.Value, "/tmp"), Caller: r.caller, Quarantine: profile.Filesystem.Quarantine.On}
	if p.Hosts, err = filter.Compile(profile.Network, r.lookUp); err != nil {
		return nil, err
	}
	if p.Files, err = r.resolveFiles(system, r.caller.Path()); err != nil {
		return nil, err
	}
	if p.Workdir, err = r.checkWorkdir(p.Files); err != nil {
		return nil, err
	}
	if p.Log, err = r.resolveLog(p.Files); err != nil {
		return nil, err
	}
	if p.Roots, err = r.readRoots(); err != nil {
		return nil, err
	}
	if err := r.resolveSecrets(p); err != nil {
		return nil, err
	}
	p.Plan = p.Files.Plan(slices.Concat(r.user.etcFiles(), sshSettings(p.Files), trustFiles(p.rootsInside()), r.gitIdentity(p), r.maskedFiles(p))...)
	p.Plan.Nested = profile.Nested.On
	if err := r.resolveLimits(p); err != nil {
		return nil, err
	}
	if err := setOtherSockets(p.Plan, profile.Network.OtherSockets); err != nil {
		return nil, err
	}
	return p, r.resolveEnvironment(p)
}

func newResolver(profile *profiles.Profile, who Caller) (*resolver, error) {
	name, err := profile.AgentName()
	if err != nil {
		return nil, err
	}
	r := &resolver{profile: profile, name: name, caller: who, user: accountOf(who)}
	r.workdir, err = r.location(profile.Workdir)
	return r, err
}

func (r *resolver) lookUp(variable string) string {
	if variable == "name" {
		return r.profile.NameInPaths()
	}
	return r.caller.Getenv(variable)
}

// location resolves a setting that starts at its profile's folder, or else at the caller's.
func (r *resolver) location(setting profiles.Text) (string, error) {
	path, err := setting.Expand(r.lookUp)
	if err != nil || filepath.IsAbs(path) {
		return path, err
	}
	base := setting.Origin.Folder
	if base == "" {
		return r.caller.Abs(path)
	}
	return join(base, path), nil
}

// join does not clean, because "link/.." is not ".".
func join(folder, path string) string {
	if path == "" || path == "." {
		return folder
	}
	return strings.TrimSuffix(folder, "/") + "/" + strings.TrimPrefix(path, "./")
}

func (r *resolver) checkWorkdir(files *mount.Policy) (string, error) {
	setting, verdict := r.profile.Workdir, files.Read(r.workdir)
	// Only on request is an empty private folder the place to start.
	if setting.Value != "" && verdict.Private && (r.workdir == "/tmp" || r.workdir == r.user.home) {
		return verdict.Path, nil
	}
	info, err := os.Stat(r.workdir)
	switch {
	case err != nil && !r.isForeseen(r.workdir):
		return "", setting.Origin.Errorf("cannot use the working directory %s: %w", r.workdir, errors.Unwrap(err))
	case err == nil && !info.IsDir():
		return "", setting.Origin.Errorf("the working directory %s is not a folder", r.workdir)
	case verdict.Allowed:
		return verdict.Path, nil
	case verdict.Rule != profiles.Origin{}:
		return "", verdict.Rule.Errorf("this denies the working directory %s; remove the rule, or choose another with --cwd", verdict.Path)
	}
	return "", setting.Origin.Errorf("the working directory %s is not granted; add it to filesystem.write or filesystem.read, or choose another with --cwd", verdict.Path)
}
