package policy

import (
	"slices"

	"github.com/carrel-sandbox/carrel/filter"
	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/profiles"
)

// This file derives the next policy of a sandbox that is running. The earlier one stays as it is.

// Network returns the settings that Hosts was compiled from.
func (p *Policy) Network() profiles.Network { return p.source.profile.Network }

// next returns a copy of p, and of its profile to be changed.
func (p *Policy) next() (*Policy, *profiles.Profile) {
	next, source, profile := *p, *p.source, *p.source.profile
	next.source, source.profile = &source, &profile
	return &next, &profile
}

// WithHosts takes the keys that say which hosts may be reached, and how, from network.
func (p *Policy) WithHosts(network profiles.Network) (*Policy, error) {
	next, profile := p.next()
	n := &profile.Network
	n.Allow, n.Deny, n.Hosts, n.Resolver, n.UpstreamProxy = network.Allow, network.Deny, network.Hosts, network.Resolver, network.UpstreamProxy
	n.DenyReasons, n.DenyResolved, n.Requests, n.DenyRequests = network.DenyReasons, network.DenyResolved, network.Requests, network.DenyRequests
	var err error
	next.Hosts, err = filter.Compile(*n, next.source.lookUp)
	return next, err
}

// WithPath grants one more path, which is taken as it is written. The addition is nil if p gives as much already.
func (p *Policy) WithPath(path profiles.Path, write bool) (*Policy, *mount.Addition, error) {
	next, _ := p.next()
	rule := mount.Rule{Effect: mount.Read, Path: path.Path, Origin: path.Origin}
	judge := (*mount.Policy).Read
	if write {
		rule.Effect, judge = mount.Write, (*mount.Policy).Write
	}
	next.source.granted = append(slices.Clip(p.source.granted), rule)
	var err error
	if next.Files, err = next.source.resolveFiles(p.source.system, p.Caller.Path()); err != nil {
		return nil, nil, err
	}
	if _, err := next.source.locateSecretFiles(next.Files); err != nil {
		return nil, nil, err
	}
	verdict := judge(next.Files, path.Path)
	if !verdict.Allowed {
		return nil, nil, verdict.Rule.Errorf("this denies %s, and a grant does not lift it", verdict.Path)
	} else if judge(p.Files, verdict.Path).Allowed && isMounted(p.Plan, verdict.Path, write) {
		return p, nil, nil
	}
	addition, err := next.Files.Addition(p.Plan, verdict.Path)
	if err != nil {
		return nil, nil, err
	}
	next.Plan = p.Plan.With(addition)
	return next, addition, next.source.resolveLimits(next)
}

// isMounted matters because each grant resolves the whole profile afresh. An
// optional path or a glob's match that has appeared is then allowed, and not there.
func isMounted(plan *mount.Plan, path string, writable bool) bool {
	return slices.ContainsFunc(plan.Steps, func(step mount.Step) bool {
		shows := step.Op == mount.BindRead || step.Op == mount.BindOverlay
		return fsutil.Within(path, step.Path) && (step.Op == mount.BindWrite || step.Op == mount.BindDevice || shows && !writable)
	})
}
