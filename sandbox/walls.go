package sandbox

import (
	"cmp"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/carrel-sandbox/carrel/filter"
	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/policy"
	"github.com/carrel-sandbox/carrel/internal/supervisor/limits"
	"github.com/carrel-sandbox/carrel/internal/workspace/draft"
	"github.com/carrel-sandbox/carrel/internal/workspace/private"
	"github.com/carrel-sandbox/carrel/internal/workspace/protected"
	"github.com/carrel-sandbox/carrel/mount"
)

// walls is all that enforces a policy on one backend. Each part is nil until the start has got that far.
type walls struct {
	backend *backend.Backend
	plan    *mount.Plan
	git     gitFolders
	site

	gateway *filter.Gateway
	box     backend.Sandbox
	// scratch is empty unless it has been made.
	scratch private.Folder
	handles backend.Handles
	tracer  *tracer
	limiter *limits.Limiter
	drafts  *usedDrafts
	// reach keeps the first draft from being made where this sandbox could get at it.
	reach   draft.Reach
	watches []*protected.Watch
	denials []*protected.Denials
	began   time.Time
}

// site is what a command starts with on one backend.
type site struct {
	dir, home string
	env       policy.Environment
}

// build raises one backend's walls, or leaves nothing behind.
func (s *Sandbox) build(b *backend.Backend) error {
	if b.New == nil {
		return notOnThisSystem(b)
	}
	if err := checkEnforceable(b, s.now()); err != nil {
		return err
	}
	drafts, err := s.takeDrafts(b)
	if err != nil {
		return err
	}
	w := &walls{drafts: drafts, backend: b, plan: s.now().Plan, began: s.began}
	if err := s.raise(w); err != nil {
		_, _, _ = w.close()
		return err
	}
	s.walls = w
	drafts.noteInit(w.handles.Init)
	s.warn(w.git.warnings...)
	s.warnOfOpenWarnings(b, w.plan)
	return nil
}

// checkEnforceable refuses a policy that needs mounts, on a backend that has none.
func checkEnforceable(b *backend.Backend, p *policy.Policy) error {
	if b.Can.Mount {
		return nil
	}
	return p.CheckWithoutMounts(b.Name)
}

func (s *Sandbox) raise(w *walls) (err error) {
	p := s.now()
	can := w.backend.Can

	w.gateway = filter.NewGateway(p.Hosts, p.Roots, s.publishDecision)
	w.gateway.DialAgent = s.dialAgent
	w.gateway.Inspection = p.Inspection
	w.gateway.OnQuestion = s.ask
	var loopback filter.Loopback
	if !can.IsolateLoopback {
		loopback, err = w.gateway.ListenOnHost()
		if err != nil {
			return err
		}
	}

	spec := specFor(w.backend, p, s.id, loopback)
	w.reach, err = declareReach(w.backend, spec)
	if err != nil {
		return err
	}
	w.git = sealGitFolders(w.backend, p, spec)
	w.site = siteFor(p, spec)
	w.tracer = newTracer(s, spec, w.git)
	spec.Gateway = w.gateway
	spec.ExplainWrites = p.ExplainWrites
	spec.Events = s.events
	spec.Accesses = w.tracer.accesses
	spec.Passed = s.main.files()
	spec.Measured = hasLimit(p, limits.Memory)
	spec.Shares = limits.SharesFor(p.Limits, p.Plan.Nested)

	if err := private.PrepareHome(p.Plan, !can.Mount); err != nil {
		return err
	}
	w.box, err = w.backend.New(spec)
	if err != nil {
		return err
	}
	// Only now is there a process that removes it, should this one be killed.
	if !can.Mount {
		if err := spec.Scratch.Create(p.Plan); err != nil {
			return err
		}
		w.scratch = spec.Scratch
	}
	// These two are done while init locks itself down.
	s.main.startProxy()
	if err := s.listenForControl(); err != nil {
		return err
	}
	w.handles, err = w.box.Ready()
	return err
}

func specFor(b *backend.Backend, p *policy.Policy, id string, loopback filter.Loopback) *backend.Spec {
	spec := &backend.Spec{Run: id, Plan: p.Plan, Paths: p.Files, CallersPath: p.Caller.Path(), Loopback: loopback}
	if !b.Can.Mount {
		spec.Scratch = p.Scratch(id)
	}
	return spec
}

// siteFor points the working directory and the variables to where a backend has the private folders and the gateway.
func siteFor(p *policy.Policy, spec *backend.Spec) site {
	dir := p.Workdir
	where := p.UsualSite()
	where.Proxy = cmp.Or(spec.Loopback.Proxy, where.Proxy)
	relocate := func(usual, actual string) string {
		verdict := p.Files.Read(usual)
		if !verdict.Private {
			return usual
		}
		if dir == verdict.Path {
			dir = actual
		}
		return actual
	}
	if spec.Scratch != "" {
		where.Own = spec.Scratch.Own()
		where.Home = relocate(where.Home, cmp.Or(p.Plan.HomeSource, spec.Scratch.Home()))
		where.Temporary = relocate(where.Temporary, spec.Scratch.Temporary())
	}
	return site{dir, where.Home, p.Environment(where)}
}

// close undoes as much as has been built. It returns the files that are lost with the throw-away home.
func (w *walls) close() (discarded []string, usage syscall.Rusage, err error) {
	var closing sync.WaitGroup
	if w.gateway != nil {
		closing.Go(w.gateway.Close)
	}
	if w.box != nil {
		w.box.Empty()
		discarded = w.listDiscarded()
		// Before init goes, so that the folder is removed whenever this process is killed.
		_ = w.removeScratch()
		usage = w.box.Close()
	}
	err = w.closeLimits()
	// Again, since a command that has killed init can have outlived it until its cgroup was removed.
	err = cmp.Or(w.removeScratch(), err)
	w.drafts.close()
	w.reach.Close()
	closing.Wait()
	w.tracer.close()
	for _, watch := range w.watches {
		watch.Close()
	}
	for _, denials := range w.denials {
		denials.Close()
	}
	return discarded, usage, err
}

func (w *walls) listDiscarded() []string {
	home := w.handles.Home
	if w.scratch != "" && w.plan.Home != "" {
		home, _ = os.OpenFile(w.scratch.Home(), os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	}
	if home == nil {
		return nil
	}
	defer home.Close()
	return private.Discarded(home, w.plan, w.began)
}

func (w *walls) removeScratch() error {
	if w.scratch == "" {
		return nil
	}
	return w.scratch.Remove()
}
