package namespaces

import (
	"fmt"
	"slices"
	"syscall"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/event"
	"github.com/carrel-sandbox/carrel/internal/gvisor"
	"github.com/carrel-sandbox/carrel/internal/linux"
	"github.com/carrel-sandbox/carrel/internal/linux/gitdir"
	"github.com/carrel-sandbox/carrel/internal/linux/landlock"
	"github.com/carrel-sandbox/carrel/internal/linux/mounts"
	"github.com/carrel-sandbox/carrel/internal/linux/notify"
	"github.com/carrel-sandbox/carrel/internal/linux/notify/nested"
	"github.com/carrel-sandbox/carrel/internal/linux/notify/observe"
	"github.com/carrel-sandbox/carrel/internal/linux/notify/rename"
	"github.com/carrel-sandbox/carrel/internal/linux/remount"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/netns"
)

// LockdownFor refuses a plan that this kernel cannot enforce.
func LockdownFor(spec *backend.Spec, isolation linux.Isolation) (*linux.Lockdown, error) {
	plan := spec.Plan
	host := linux.ThisHost(plan)
	if host.GVisor {
		if err := checkPlanInGVisor(plan); err != nil {
			return nil, err
		}
	}
	if !spec.ExplainWrites && len(spec.GitFolders) == 0 {
		host.CanTrapWrites = false
	}
	if linux.RefusesUnixSockets(plan, host.Landlock) && len(plan.Sockets) > 0 {
		return nil, fmt.Errorf("cannot open the socket %s and keep the host's others closed, "+
			"which takes Landlock ABI 9 and no nested; allow no Unix socket, or all", plan.Sockets[0])
	}
	return &linux.Lockdown{Isolation: isolation, Host: host, Plan: plan, Passed: spec.Passed, Measured: spec.Measured}, nil
}

// Sandbox is a backend.Sandbox with namespaces.
type Sandbox struct {
	*linux.Sandbox
	spec *backend.Spec
	// explain adds the cause and the remedy to a failure of init's.
	explain func(error) error

	live mounts.Live
	// opened holds live, once it is open, and the handles of later grants.
	opened  []mounts.Live
	watches []*remount.Watch
	// linked are the later grants whose own paths are only symlinks.
	linked []string
	// git is nil unless the plan has sealed a git folder.
	git     *gitdir.Broker
	sockets observe.Sockets
}

// New returns a sandbox whose lockdown is yet to start.
func New(spec *backend.Spec, base *linux.Sandbox, explain func(error) error) *Sandbox {
	s := &Sandbox{Sandbox: base, spec: spec, explain: explain}
	s.Handlers = s.handlers
	closed := !spec.Plan.OpenSockets && !spec.Plan.Nested && landlock.Version() >= landlock.Sockets
	s.sockets = observe.NewSockets(spec, closed)
	return s
}

func (s *Sandbox) handlers(observed bool) notify.Handlers {
	handlers := notify.Handlers{}
	if observed {
		observe.Observer{Report: s.spec.Accesses.Report}.Register(handlers)
	}
	s.sockets.Register(handlers)
	rename.Register(handlers, s.spec.Plan, s.live.Root)
	s.registerWrites(handlers)
	if s.spec.Plan.Nested {
		nested.Register(handlers)
	}
	return handlers
}

// Ready opens the gateway while init locks itself down.
func (s *Sandbox) Ready() (backend.Handles, error) {
	attachErr := s.spec.Gateway.Attach(s.network())
	// If init failed, that is the cause and the gateway's trouble only its effect.
	sent, err := s.AwaitLockdown()
	if err != nil {
		return backend.Handles{}, s.explain(err)
	}
	handles := backend.Handles{Init: s.Pid(), Home: sent.Home, Segments: sent.Segments}
	s.live, err = join(sent)
	if err != nil {
		return handles, err
	}
	s.Mounts = s.live
	s.opened = append(s.opened, s.live)
	if attachErr != nil && gvisor.IsKernel() {
		return handles, explainNetworkInGVisor(attachErr)
	}
	if attachErr != nil {
		return handles, attachErr
	}
	if err := s.boundShares(s.spec.Shares); err != nil {
		return handles, err
	}
	s.startGitBroker()
	if s.spec.Measured {
		handles.Private, err = openPrivate(s.live, s.spec.Plan)
	}
	if err != nil || len(s.spec.Plan.Guards) == 0 {
		return handles, err
	}
	return handles, s.keepMounted(s.live, "", s.spec.Plan.Guards)
}

func (s *Sandbox) network() *netns.Namespace {
	network := netns.New(s.Socket)
	if gvisor.IsKernel() {
		network.Send = sendAsAdministrator
	}
	return network
}

func join(sent linux.Handles) (mounts.Live, error) {
	if gvisor.IsKernel() {
		// No process can join a user namespace there, so the mounts can only be looked at.
		return mounts.Live{UserNamespace: -1, MountNamespace: sent.MountNamespace, Root: sent.Root}, nil
	}
	return mounts.Join(sent.MountNamespace, sent.Root)
}

// keepMounted mounts each denial again when the host undoes it. The guards' paths start at the folder base.
func (s *Sandbox) keepMounted(live mounts.Live, base string, guards []mount.Guard) error {
	if gvisor.IsKernel() {
		// A protected name that appears cannot be mounted. It is reported at exit.
		guards = slices.DeleteFunc(slices.Clone(guards), func(g mount.Guard) bool { return g.Protected })
		if len(guards) == 0 {
			return nil
		}
	}
	watch, err := remount.Start(live, guards, func(g mount.Guard, err error) {
		g.Path = base + g.Path
		s.remounted(g, err)
	})
	if err == nil {
		s.watches = append(s.watches, watch)
	}
	return err
}

func (s *Sandbox) remounted(g mount.Guard, err error) {
	// The new mount does not reach the namespaces that a command has made already.
	if err == nil && s.spec.Plan.Nested && !g.Protected {
		err = g.Origin.Errorf("%s was created or replaced, and with nested it cannot be denied anew; run the command again", g.Path)
	}
	if err != nil {
		s.spec.Events.Fail(fmt.Errorf("the command was killed: %w", err))
		return
	}
	s.spec.Events.Warn(remount.Exposure(g))
	s.spec.Events.Publish(event.Event{Kind: event.Protect, Target: g.Path, Rule: g.Origin.String()})
}

// Empty has nothing to leave standing, since the kernel frees all that is private.
func (s *Sandbox) Empty() { s.Sandbox.Close() }

// Close keeps the denials mounted until the last process is gone.
func (s *Sandbox) Close() syscall.Rusage {
	usage := s.Sandbox.Close()
	if s.git != nil {
		s.git.Close()
	}
	for _, watch := range s.watches {
		watch.Close()
	}
	for _, live := range s.opened {
		live.Close()
	}
	return usage
}
