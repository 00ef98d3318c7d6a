package policy

import (
	"slices"

	"github.com/carrel-sandbox/carrel/filter"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/profiles"
)

// This file derives the next policy of a running sandbox. The earlier one stays as it is, and the profile is not
// resolved again.

// Network returns a copy of the settings that Hosts was compiled from.
func (p *Policy) Network() profiles.Network { return *deepCopy(&p.network) }

// WithHosts returns the policy with the keys below replaced by those of network. They say which hosts may be reached,
// and how. Every other key stays as it was.
func (p *Policy) WithHosts(network profiles.Network) (*Policy, error) {
	from := deepCopy(&network)
	next := *p
	next.network.Allow = from.Allow
	next.network.Deny = from.Deny
	next.network.DenyReasons = from.DenyReasons
	next.network.DenyResolved = from.DenyResolved
	next.network.Hosts = from.Hosts
	next.network.Resolver = from.Resolver
	next.network.UpstreamProxy = from.UpstreamProxy
	next.network.Requests = from.Requests
	next.network.DenyRequests = from.DenyRequests
	var err error
	next.Hosts, err = filter.Compile(next.network, p.expander.lookUp)
	return &next, err
}

// WithPublished adds an entry to network.publish.
func (p *Policy) WithPublished(port profiles.Publication) (*Policy, error) {
	next := *p
	next.network.Publish = append(slices.Clip(p.network.Publish), port)
	next.publishedLater++
	return next.WithHosts(p.network)
}

// WithPath grants one more absolute path, which is taken as it is written. The addition is what must be mounted. It
// is nil if p gives as much already.
func (p *Policy) WithPath(path profiles.Path, write bool) (*Policy, *mount.Addition, error) {
	rule := mount.Rule{Effect: mount.Read, Path: path.Path, Origin: path.Origin}
	if write {
		rule.Effect = mount.Write
	}
	files, canonical, err := p.Files.WithGrant(rule)
	if err != nil {
		return nil, nil, err
	}
	if files == p.Files {
		return p, nil, nil
	}
	if _, err := p.secrets.Locate(files); err != nil {
		return nil, nil, err
	}
	addition, err := files.Addition(p.Plan, canonical)
	if err != nil {
		return nil, nil, err
	}
	next := *p
	next.Files = files
	next.Plan = p.Plan.With(addition)
	if err := next.checkLimitsCannotBeLifted(); err != nil {
		return nil, nil, err
	}
	return &next, addition, nil
}
