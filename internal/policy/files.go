package policy

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/private"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/profiles"
)

func (r *resolver) resolveFiles(system mount.System, callersPath []string) (*mount.Policy, error) {
	if err := r.checkDefaultWorkdir(); err != nil {
		return nil, err
	}
	settings := r.profile.Filesystem
	request := mount.Request{Home: r.user.home, Unprotect: settings.Unprotect, Workdir: r.workdir, Getenv: r.caller.Getenv}
	var err error
	if request.ProtectDepth, err = protectDepth(settings.ProtectDepth); err != nil {
		return nil, err
	}
	request.Temporary = settings.Temporary.Value
	if setting := r.profile.Home; setting.Value != "" {
		home, err := r.location(setting)
		if err != nil {
			return nil, err
		}
		request.HomeSource = mount.Rule{Path: home, Origin: setting.Origin}
	}
	if settings.System.Or(true) {
		request.System = system
	}
	if settings.Toolchains.On {
		request.Toolchains = callersPath
	}
	for _, list := range []struct {
		effect mount.Effect
		paths  []profiles.Path
	}{
		{mount.Read, settings.Read},
		{mount.Write, settings.Write},
		{mount.Overlay, settings.Overlay},
		{mount.Connect, r.profile.Network.UnixSockets},
		{mount.Device, settings.Devices},
		{mount.DenyRead, settings.DenyRead},
		{mount.DenyWrite, settings.DenyWrite},
		{mount.DenyWrite, r.profile.Network.CA},
	} {
		for _, path := range list.paths {
			rule, err := r.rule(list.effect, path)
			if err != nil {
				return nil, err
			}
			request.Rules = append(request.Rules, rule)
		}
	}
	if err := r.denySecretFiles(&request); err != nil {
		return nil, err
	}
	own, err := r.ownFiles()
	if err != nil {
		return nil, err
	}
	request.Rules = slices.Concat(request.Rules, own, r.granted)
	return mount.Resolve(r.foresee(request))
}

// checkDefaultWorkdir keeps a bare `carrel run` from granting the whole home folder.
func (r *resolver) checkDefaultWorkdir() error {
	if !slices.Contains(r.profile.Presets, profiles.DefaultPreset) || r.isForeseen(r.workdir) {
		return nil
	}
	workdir, err := filepath.EvalSymlinks(r.workdir)
	if err != nil {
		return r.profile.Workdir.Origin.Errorf("cannot use the working directory: %w", err)
	}
	home, err := filepath.EvalSymlinks(r.user.home)
	if err != nil {
		home = r.user.home
	}
	if fsutil.Within(home, workdir) {
		return r.profile.Workdir.Origin.Errorf("the default profile makes the working directory writable, and %s is or holds your home folder; change to a project's folder, or name a profile with -p", workdir)
	}
	return nil
}

// rule expands one path. Only what was written can be a glob: a variable's
// value and the working directory stand for themselves.
func (r *resolver) rule(effect mount.Effect, path profiles.Path) (mount.Rule, error) {
	rule := mount.Rule{Effect: effect, Shared: path.Shared, Final: path.Final, Yields: path.Yields, Origin: path.Origin}
	if err := checkPrecedence(rule); err != nil {
		return rule, err
	}
	if path.Optional {
		rule.Presence = mount.Optional
	}
	written := profiles.Text{Value: path.Path, Origin: path.Origin}
	plain, err := written.Expand(r.lookUp)
	if err != nil {
		return rule, err
	}
	glob, _ := written.Expand(func(variable string) string { return fsutil.EscapeGlob(r.lookUp(variable)) })
	if !filepath.IsAbs(plain) {
		plain, glob = join(r.workdir, plain), join(fsutil.EscapeGlob(r.workdir), glob)
	}
	rule.Path = plain
	if withoutValues, _ := written.Expand(func(string) string { return "x" }); strings.ContainsAny(withoutValues, "*?[{") {
		rule.Glob = glob
	}
	return rule, nil
}

// The keys in the origins of the rules that ownFiles makes.
const (
	OwnProfile = "a profile in use"
	OwnBinary  = "carrel's binary"
	OwnLog     = "the log"
)

// ownFiles protects what the next run, or whoever reads the log, must be able to trust.
func (r *resolver) ownFiles() ([]mount.Rule, error) {
	var rules []mount.Rule
	protect := func(path, what string, presence mount.Presence) {
		rules = append(rules, mount.Rule{Effect: mount.DenyWrite, Path: path, Presence: presence, Origin: profiles.Origin{Key: what}})
	}
	for _, file := range r.profile.Files {
		protect(file, OwnProfile, mount.Optional)
	}
	if binary, err := os.Executable(); err == nil {
		protect(binary, OwnBinary, mount.Optional)
	}
	if folder := private.RuntimeFolder(r.caller.UID); folder != "" {
		rules = append(rules, mount.Rule{Effect: mount.DenyRead, Path: folder, Presence: mount.Optional, Final: true, Origin: profiles.Origin{Key: "carrel's run-time folder"}})
	}
	if r.profile.Log.Value != "" {
		log, err := r.location(r.profile.Log)
		if err != nil {
			return nil, err
		}
		protect(log, OwnLog, logPresence(log))
	}
	return rules, nil
}
