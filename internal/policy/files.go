package policy

import (
	"os"
	"slices"

	"github.com/carrel-sandbox/carrel/internal/workspace/private"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/profiles"
)

func (r *resolver) resolveFiles() error {
	if err := r.checkDefaultWorkdir(); err != nil {
		return err
	}
	request, err := r.requestWithoutRules()
	if err != nil {
		return err
	}
	listed, err := r.listedRules()
	if err != nil {
		return err
	}
	own, err := r.ownRules()
	if err != nil {
		return err
	}
	// A secret's folder is not denied whole if the profile has another use for it.
	needed := []string{request.Workdir, request.Home, request.HomeSource.Path}
	for _, rule := range listed {
		needed = append(needed, rule.Path)
	}
	request.Rules = slices.Concat(listed, r.policy.secrets.Denials(needed), own)
	r.policy.Files, err = mount.Resolve(r.foresee(request))
	return err
}

func (r *resolver) requestWithoutRules() (request mount.Request, err error) {
	settings := r.profile.Filesystem
	request = mount.Request{
		Home:        r.user.home,
		Workdir:     r.workdir,
		Temporary:   settings.Temporary.Value,
		Drafts:      r.draftRequest(),
		Unprotect:   settings.Unprotect,
		Getenv:      r.caller.Getenv,
		Nested:      r.profile.Nested.On,
		PrivateSize: privateSize(r.policy.Limits, r.stays),
	}
	if settings.System.Or(true) {
		request.System = r.system
	}
	if settings.Toolchains.On {
		request.Toolchains = r.caller.Path()
	}
	request.ProtectDepth, err = protectDepth(settings.ProtectDepth)
	if err != nil {
		return request, err
	}
	request.OpenSockets, request.ClosedSockets, err = otherSockets(r.profile.Network.OtherSockets)
	if err != nil {
		return request, err
	}
	request.Private, err = r.privateRules()
	if err != nil {
		return request, err
	}
	if home := r.profile.Home; home.Value != "" {
		request.HomeSource.Origin = home.Origin
		request.HomeSource.Path, err = r.location(home)
	}
	return request, err
}

// listedRules expands the profile's lists of paths.
func (r *resolver) listedRules() ([]mount.Rule, error) {
	files := r.profile.Filesystem
	network := r.profile.Network
	var rules []mount.Rule
	for _, list := range []struct {
		effect mount.Effect
		paths  []profiles.Path
	}{
		{mount.Read, files.Read},
		{mount.Write, files.Write},
		{mount.Overlay, files.Overlay},
		{mount.Connect, network.UnixSockets},
		{mount.Device, files.Devices},
		{mount.DenyRead, files.DenyRead},
		{mount.DenyWrite, files.DenyWrite},
		{mount.DenyWrite, network.CA},
	} {
		for _, path := range list.paths {
			rule, err := r.rule(list.effect, path)
			if err != nil {
				return nil, err
			}
			rules = append(rules, rule)
		}
	}
	for _, path := range files.Draft {
		rule, err := r.rule(mount.Overlay, path)
		if err != nil {
			return nil, err
		}
		rule.Draft = true
		rules = append(rules, rule)
	}
	return rules, nil
}

// The keys in the origins of the rules that ownRules makes.
const (
	OwnProfile = "a profile in use"
	OwnBinary  = "carrel's binary"
	OwnLog     = "the log"
)

// ownRules protect what the next run, or whoever reads the log, must be able to trust.
func (r *resolver) ownRules() ([]mount.Rule, error) {
	var rules []mount.Rule
	protect := func(path, what string, presence mount.Presence) {
		origin := profiles.Origin{Key: what}
		rules = append(rules, mount.Rule{Effect: mount.DenyWrite, Path: path, Presence: presence, Origin: origin})
	}
	for _, file := range r.profile.Files {
		protect(file, OwnProfile, mount.Optional)
	}
	if binary, err := os.Executable(); err == nil {
		protect(binary, OwnBinary, mount.Optional)
	}
	if folder := private.RuntimeFolder(r.caller.UID); folder != "" {
		rules = append(rules, mount.Rule{
			Effect: mount.DenyRead, Path: folder, Presence: mount.Optional, Final: true,
			Origin: profiles.Origin{Key: "carrel's run-time folder"},
		})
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
