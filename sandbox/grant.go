package sandbox

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/filter"
	"github.com/carrel-sandbox/carrel/internal/event"
	"github.com/carrel-sandbox/carrel/internal/policy"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/profiles"
)

// Grant is what to add to a running sandbox.
type Grant struct {
	// Allow is as network.allow.
	Allow []string
	// Read and Write are absolute paths, taken as written. They need a backend with namespaces.
	Read, Write []string
}

const byGrant = "carrel grant"

// change makes a change to a running sandbox, and returns once that is in the log.
func (s *Sandbox) change(change func() error) error {
	err := s.whileRunning(change)
	if s != nil {
		s.log.Flush()
	}
	return err
}

// Grant gives the sandbox more, one entry after the other, and stops at the
// first that fails. The profile's denials stay in force.
func (s *Sandbox) Grant(more Grant) error {
	return s.change(func() error {
		for _, host := range more.Allow {
			if err := s.grantHost(host, byGrant+" --allow"); err != nil {
				return err
			}
		}
		for i, path := range slices.Concat(more.Read, more.Write) {
			write := i >= len(more.Read)
			if err := s.grantPath(path, write); err != nil {
				return err
			}
		}
		return nil
	})
}

// Revoke takes hosts away from the sandbox, and resets its connections to them.
func (s *Sandbox) Revoke(hosts ...string) error {
	return s.change(func() error {
		for _, host := range hosts {
			network, err := filter.Revoke(s.now().Network(), host)
			if err != nil {
				return err
			}
			if err := s.setHosts(network, event.Event{Target: host, Rule: "carrel revoke --allow"}); err != nil {
				return err
			}
		}
		return nil
	})
}

// SetHosts replaces the sandbox's rules for hosts and requests, its Hosts, Resolver
// and UpstreamProxy, and resets the connections that those no longer allow. It takes
// Allow, Deny, DenyReasons, DenyResolved, Requests, DenyRequests and those three fields.
// Any other field stays as it is: it must be unset, or equal to the sandbox's.
func (s *Sandbox) SetHosts(network profiles.Network) error {
	return s.change(func() error {
		if err := s.now().CheckFixedKeys(network); err != nil {
			return err
		}
		hosts := strings.Join(values(network.Allow), " ")
		return s.setHosts(network, event.Event{Target: hosts, Allowed: true, Rule: "the host rules were replaced"})
	})
}

func (s *Sandbox) grantHost(host, rule string) error {
	origin := profiles.Origin{Key: strings.TrimSuffix(rule, " --allow")}
	network, err := filter.Grant(s.now().Network(), profiles.Text{Value: host, Origin: origin})
	if err != nil {
		return err
	}
	return s.setHosts(network, event.Event{Target: host, Allowed: true, Rule: rule})
}

func (s *Sandbox) setHosts(network profiles.Network, change event.Event) error {
	next, err := s.now().WithHosts(network)
	if err != nil {
		return err
	}
	return s.enforceHosts(next, change)
}

// enforceHosts makes next the policy, by giving its rules to the gateway, and logs the change.
func (s *Sandbox) enforceHosts(next *policy.Policy, change event.Event) error {
	if err := s.walls.gateway.SetRules(next.Hosts); err != nil {
		return err
	}
	s.policy.Store(next)
	change.Kind = event.Grant
	s.events.Publish(change)
	return nil
}

func (s *Sandbox) grantPath(path string, write bool) error {
	origin := profiles.Origin{Key: byGrant + " --read"}
	if write {
		origin.Key = byGrant + " --write"
	}
	if !s.walls.backend.Can.Mount {
		return fmt.Errorf("the %s backend fixes its paths at the start; add %s to the profile and start again",
			s.walls.backend.Name, path)
	}
	if !filepath.IsAbs(path) || strings.ContainsRune(path, 0) {
		return origin.Errorf("%q is not an absolute path", path)
	}
	grant := profiles.Path{Path: path, Origin: origin}
	next, addition, err := s.now().WithPath(grant, write)
	if err == nil && addition != nil && createStores(s.walls.backend, addition.Tree) {
		next, addition, err = s.now().WithPath(grant, write)
	}
	if err != nil {
		return err
	}
	if addition != nil {
		if err := s.mount(next, addition); err != nil {
			return err
		}
	}
	s.events.Publish(event.Event{Kind: event.Grant, Target: path, Allowed: true, Rule: origin.Key})
	return nil
}

// mount makes next the policy, by mounting what it adds.
func (s *Sandbox) mount(next *policy.Policy, addition *mount.Addition) error {
	added := slices.DeleteFunc(slices.Clone(next.Files.Protected()), func(p mount.Protected) bool {
		return p.Grant != addition.Grant.Path
	})
	// First, so that no protected name can appear unseen.
	watch := s.watchProtected(added)
	if len(addition.Tree.Guards) > 0 && s.main != nil {
		s.main.job.Guard()
	}
	if err := s.walls.box.Mount(addition); err != nil {
		watch.Close()
		return err
	}
	s.walls.watches = append(s.walls.watches, watch)
	s.walls.plan = next.Plan
	s.policy.Store(next)
	s.watchDenials(addition.Grant.Path, addition.Tree)
	s.warn(next.Files.Warnings()...)
	s.warn(notSealedInGrant(s.walls.git.unsealed(added))...)
	return nil
}

func values(texts []profiles.Text) []string {
	list := make([]string, len(texts))
	for i, text := range texts {
		list[i] = text.Value
	}
	return list
}
