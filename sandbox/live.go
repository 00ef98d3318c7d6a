package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/carrel-sandbox/carrel/filter"
	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/event"
	"github.com/carrel-sandbox/carrel/internal/policy"
	"github.com/carrel-sandbox/carrel/internal/supervisor/control"
	"github.com/carrel-sandbox/carrel/internal/workspace/protected"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/profiles"
)

// ErrNotRunning is returned for a change to a sandbox that has not started, or has ended.
var ErrNotRunning = errors.New("the command is not running")

// Grant is what to add to a running sandbox.
type Grant struct {
	// Allow is as network.allow.
	Allow []string
	// Read and Write are absolute paths, taken as written. They need a backend with namespaces.
	Read, Write []string
}

// Grant gives the running command more, one entry after the other, and stops at
// the first that fails. The profile's denials still hold.
func (c *Cmd) Grant(more Grant) error {
	return c.steer(func(r *run) error {
		for _, host := range more.Allow {
			network, err := filter.Grant(r.now().Network(), profiles.Text{Value: host, Origin: profiles.Origin{Key: byGrant}})
			if err != nil {
				return err
			}
			if err := r.setHosts(network, event.Record{Target: host, Verdict: event.Allow, Rule: byGrant + " --allow"}); err != nil {
				return err
			}
		}
		for i, path := range slices.Concat(more.Read, more.Write) {
			if err := r.grantPath(path, i >= len(more.Read)); err != nil {
				return err
			}
		}
		return nil
	})
}

// Revoke takes hosts away from the running command, and resets its connections to them.
func (c *Cmd) Revoke(hosts ...string) error {
	return c.steer(func(r *run) error {
		for _, host := range hosts {
			network, err := filter.Revoke(r.now().Network(), host)
			if err != nil {
				return err
			}
			if err := r.setHosts(network, event.Record{Target: host, Verdict: event.Deny, Rule: "carrel revoke --allow"}); err != nil {
				return err
			}
		}
		return nil
	})
}

// SetHosts replaces the running command's rules for hosts and requests, its Hosts,
// Resolver and UpstreamProxy, and resets the connections that those no longer allow.
func (c *Cmd) SetHosts(network profiles.Network) error {
	return c.steer(func(r *run) error {
		return r.setHosts(network, event.Record{Target: strings.Join(values(network.Allow), " "), Verdict: event.Allow, Rule: "the host rules were replaced"})
	})
}

// Signal sends a signal to the command.
func (c *Cmd) Signal(signal syscall.Signal) error {
	return c.steer(func(r *run) error {
		r.box.Signal(signal, backend.OnlyCommand)
		return nil
	})
}

const byGrant = "carrel grant"

// steering is the part of a run that others change while it goes on.
type steering struct {
	// lock is held for each change. running says that the box and the gateway may be used.
	lock    sync.Mutex
	running bool
	changed atomic.Pointer[policy.Policy]
	server  *control.Server
	// laterWatches are over the protected names in paths that were granted later.
	laterWatches []*protected.Watch
	// untold are the changes that Cmd.Events is yet to hear of.
	untold []event.Record
}

func (s *steering) setRunning(running bool) {
	s.lock.Lock()
	defer s.lock.Unlock()
	s.running = running
}

func (s *steering) endSteering() {
	if s.setRunning(false); s.server != nil {
		s.server.Close()
	}
}

func (r *run) recordChange(change event.Record) {
	if err := r.log.Change(change); err != nil {
		r.fail(err)
	}
	r.untold = append(r.untold, change)
}

func (c *Cmd) steer(change func(*run) error) error {
	r := c.run
	if r == nil {
		return ErrNotRunning
	}
	r.lock.Lock()
	err := ErrNotRunning
	if r.running {
		err = change(r)
	}
	untold := r.untold
	r.untold = nil
	r.lock.Unlock()
	// Only now, since whoever hears may answer with another change.
	for _, record := range untold {
		r.tell(record)
	}
	return err
}

// now returns the policy that is in force.
func (r *run) now() *policy.Policy { return cmp.Or(r.changed.Load(), r.policy) }

func (r *run) setHosts(network profiles.Network, entry event.Record) error {
	next, err := r.now().WithHosts(network)
	if err == nil {
		err = r.gateway.SetRules(next.Hosts)
	}
	if err == nil {
		r.changed.Store(next)
		entry.Kind = event.Grant
		r.recordChange(entry)
	}
	return err
}

func (r *run) grantPath(path string, write bool) error {
	origin := profiles.Origin{Key: byGrant + " --read"}
	if write {
		origin.Key = byGrant + " --write"
	}
	box, grows := r.box.(backend.Growing)
	if !grows {
		return fmt.Errorf("the %s backend fixes its paths at the start; add %s to the profile and start again", r.backend.Name, path)
	} else if !filepath.IsAbs(path) || strings.ContainsRune(path, 0) {
		return origin.Errorf("%q is not an absolute path", path)
	}
	before := r.now()
	next, addition, err := before.WithPath(profiles.Path{Path: path, Origin: origin}, write)
	if err != nil {
		return err
	}
	if addition != nil {
		// First, so that no name can appear unseen.
		added := slices.DeleteFunc(slices.Clone(next.Files.Protected()), func(p mount.Protected) bool { return p.Grant != addition.Grant.Path })
		watch := protected.Start(added, r.policy.Quarantine, r.hold(), r.recordFinding)
		if len(addition.Tree.Guards) > 0 {
			r.job.Guard()
		}
		if err := box.Add(addition); err != nil {
			watch.Close()
			return err
		}
		r.laterWatches = append(r.laterWatches, watch)
		r.changed.Store(next)
		r.warn(next.Files.Warnings()...)
	}
	r.recordChange(event.Record{Kind: event.Grant, Target: path, Verdict: event.Allow, Rule: origin.Key})
	return nil
}

func values(texts []profiles.Text) []string {
	list := make([]string, len(texts))
	for i, text := range texts {
		list[i] = text.Value
	}
	return list
}
