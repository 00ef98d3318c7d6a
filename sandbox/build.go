package sandbox

import (
	"cmp"
	"os"
	"sync"
	"syscall"

	"github.com/carrel-sandbox/carrel/filter"
	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/policy"
	"github.com/carrel-sandbox/carrel/internal/supervisor/limits"
	"github.com/carrel-sandbox/carrel/internal/workspace/private"
)

// build raises one backend's walls, or leaves nothing behind.
func (r *run) build(b *backend.Backend) (err error) {
	if b.New == nil {
		return notOnThisSystem(b)
	}
	defer func() {
		if err != nil {
			_, _ = r.closeBox()
		}
	}()
	r.backend, r.gateway = b, filter.NewGateway(r.policy.Hosts, r.policy.Roots, r.recordDecision)
	r.gateway.DialAgent = r.dialAgent
	r.gateway.Inspection = r.policy.Inspection
	var loopback filter.Loopback
	if b.SharedLoopback {
		if loopback, err = r.gateway.ListenOnHost(); err != nil {
			return err
		}
	}
	spec, _ := specFor(b, r.policy, r.command, r.id, loopback)
	spec.Gateway, spec.Relaid = r.gateway, r.recordRelaid
	spec.Emptied = func() { _ = r.discardPrivate() } // closeBox tries again, and reports
	spec.Observe = r.observer(spec, b.Mountless)
	spec.Observed, spec.Measured = spec.Observe != nil, r.hasLimit(limits.Memory)
	if err := private.PrepareHome(spec.Plan, b.Mountless); err != nil {
		return err
	}
	if r.box, err = b.New(spec); err != nil {
		return err
	}
	// Only now is there a process that removes it, should this one be killed.
	if b.Mountless {
		if err := spec.Scratch.Create(spec.Plan); err != nil {
			return err
		}
		r.scratch = spec.Scratch
	}
	if r.cmd.StandIn {
		r.job.StandIn() // while the walls go up in the sandbox's own process
	}
	if err := r.listen(); err != nil {
		return err
	}
	r.handles, err = r.box.Ready()
	return err
}

// specFor puts the private folders and the gateway where a backend can have them.
func specFor(b *backend.Backend, p *policy.Policy, command backend.Command, id string, loopback filter.Loopback) (*backend.Spec, policy.Environment) {
	spec := &backend.Spec{Command: command, Plan: p.Plan, Paths: p.Files, CallersPath: p.Caller.Path(), Run: id, Loopback: loopback}
	site := p.UsualSite()
	spec.Dir, site.Proxy = p.Workdir, cmp.Or(loopback.Proxy, site.Proxy)
	if b.Mountless {
		spec.Scratch = p.Scratch(id)
		site.Own = spec.Scratch.Own()
		for path, standIn := range map[*string]string{&site.Home: cmp.Or(p.Plan.HomeSource, spec.Scratch.Home()), &site.Temporary: spec.Scratch.Temporary()} {
			if verdict := p.Files.Read(*path); verdict.Private {
				if *path = standIn; spec.Dir == verdict.Path {
					spec.Dir = standIn
				}
			}
		}
	}
	env := p.Environment(site)
	spec.Env = env.List()
	return spec, env
}

// closeBox undoes build. The terminal stays open, for its last output.
func (r *run) closeBox() (usage syscall.Rusage, err error) {
	var closing sync.WaitGroup
	if r.gateway != nil {
		closing.Go(r.gateway.Close)
	}
	if r.box != nil {
		usage = r.box.Close()
	}
	err = r.closeLimits()
	closing.Wait()
	err = cmp.Or(r.discardPrivate(), err)
	r.gateway, r.box, r.scratch = nil, nil, ""
	return usage, err
}

// discardPrivate notes what is lost with the throw-away home, and removes what the kernel does not.
func (r *run) discardPrivate() error {
	home := r.handles.Home
	if r.scratch != "" && r.policy.Plan.Home != "" {
		home, _ = os.OpenFile(r.scratch.Home(), os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	}
	if r.handles.Home = nil; home != nil {
		r.result.Discarded = discarded(home, r.policy.Plan)
		home.Close()
	}
	if r.scratch == "" {
		return nil
	}
	return r.scratch.Remove()
}
