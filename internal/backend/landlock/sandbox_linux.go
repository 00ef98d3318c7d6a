package landlock

import (
	"errors"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/linux"
	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
	"github.com/carrel-sandbox/carrel/internal/linux/forkexec/child"
	"github.com/carrel-sandbox/carrel/internal/linux/landlock"
	"github.com/carrel-sandbox/carrel/internal/linux/notify"
	"github.com/carrel-sandbox/carrel/internal/linux/notify/broker"
	"github.com/carrel-sandbox/carrel/internal/linux/notify/observe"
	"github.com/carrel-sandbox/carrel/internal/linux/pid1"
	"github.com/carrel-sandbox/carrel/internal/workspace/private"
	"github.com/carrel-sandbox/carrel/mount"
)

type sandbox struct {
	*linux.Sandbox
	spec    *backend.Spec
	broker  *broker.Broker
	sockets observe.Sockets
	rules   []rule
	// hidden are the names of the closed files that are to look absent.
	hidden []string
}

// newSandbox only forks init. The lockdown opens the scratch folder, which is
// made once there is a process to remove it.
func newSandbox(spec *backend.Spec) (backend.Sandbox, error) {
	host := linux.ThisHost(spec.Plan)
	if host.Landlock < landlock.Usable {
		return nil, backend.Unavailable{
			Cause: errors.New("there is no Landlock of ABI 2 or later here"),
			Remedy: "it needs Linux 5.19 or newer with landlock among its lsm= boot options, " +
				"and a container runtime that knows its calls",
		}
	}
	rules, err := rulesFor(spec)
	if err != nil {
		return nil, err
	}
	lockdown := &linux.Lockdown{Isolation: linux.NoNamespaces, Host: host, Plan: spec.Plan, Passed: spec.Passed}
	for _, r := range rules {
		lockdown.Rules = append(lockdown.Rules, landlock.Rule{Path: r.path, Rights: r.rights(), Optional: r.optional})
	}
	init, err := pid1.Fork(0)
	if err != nil {
		return nil, err
	}
	s := &sandbox{Sandbox: linux.NewSandbox(init, lockdown), spec: spec, rules: rules}
	s.hidden = s.closedSettings()
	lockdown.TrapsLookups = len(s.hidden) > 0
	s.Handlers = s.handlers
	s.sockets = observe.NewSockets(spec, !spec.Plan.OpenSockets)
	if err := s.removeScratchWhenOrphaned(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// removeScratchWhenOrphaned has init execute carrel as the folder's remover, if the supervisor is killed.
func (s *sandbox) removeScratchWhenOrphaned() error {
	list := &sys.List{}
	args := []string{private.Remover, string(s.spec.Scratch)}
	list.Add(unix.SYS_EXECVE, sys.Str("/proc/self/exe"), sys.Strings(args), sys.Strings(nil))
	return s.Tell(child.Request{Op: child.RunWhenOrphaned}, list)
}

func (r rule) rights() landlock.Rights {
	files := landlock.ReadFile | landlock.Execute
	folders := landlock.List
	switch r.access {
	case list:
		files = 0
	case use:
		files |= landlock.WriteFile
	case write:
		files |= landlock.WriteFile
		folders |= landlock.Change
	}
	if r.isFolder {
		return files | folders
	}
	return files
}

func (s *sandbox) Ready() (backend.Handles, error) {
	if err := s.StartLockdown(); err != nil {
		return backend.Handles{}, err
	}
	sent, err := s.AwaitLockdown()
	if failure, ok := errors.AsType[*sys.Error](err); ok && failure.Path == "" {
		err = backend.Unavailable{Cause: err, Remedy: "it needs /proc, and a kernel with CONFIG_PROC_CHILDREN"}
	}
	if err != nil {
		return backend.Handles{}, err
	}
	s.broker = broker.New(broker.Config{
		Gateway: s.spec.Gateway, Ruleset: sent.Ruleset, Run: s.spec.Run, Init: s.Pid(),
		SharedMemory: s.spec.Scratch.SharedMemory(),
		Reachable:    s.isReachable, Readable: s.isReadable, Writable: s.isWritable,
	})
	return backend.Handles{Init: s.Pid()}, s.spec.Gateway.Publish(s.broker.DialInside)
}

func (s *sandbox) isReachable(socket string) bool {
	plan := s.spec.Plan
	return slices.Contains(plan.Sockets, socket) || plan.OpenSockets && s.spec.Paths.Read(socket).Allowed
}

// isReadable answers as Landlock would.
func (s *sandbox) isReadable(path string, isFolder bool) bool {
	return slices.ContainsFunc(s.rules, func(r rule) bool {
		return fsutil.Within(path, r.path) && (isFolder || r.access != list)
	})
}

func (s *sandbox) isWritable(path string) bool {
	scratch := s.spec.Scratch
	if fsutil.Within(path, scratch.Home()) || fsutil.Within(path, scratch.Temporary()) ||
		fsutil.Beneath(path, scratch.SharedMemory()) {
		return true
	}
	isDevice := fsutil.Beneath(path, "/dev") && !fsutil.Beneath(path, "/dev/shm")
	return s.spec.Paths.BeneathWriteGrant(path) && !isDevice
}

func (s *sandbox) handlers(observed bool) notify.Handlers {
	handlers := notify.Handlers{}
	s.broker.RegisterDevices(handlers)
	if observed {
		observe.Observer{Report: s.spec.Accesses.Report, OwnsSocket: s.broker.OwnsSocket}.Register(handlers)
	}
	s.sockets.Register(handlers)
	s.broker.Register(handlers)
	s.broker.RegisterLookups(handlers, s.hidden)
	handlers.Add(s.killAcrossCommands, unix.SYS_KILL)
	return handlers
}

func (s *sandbox) NeedsSupervisor() bool { return s.broker.HasCallers() }

func (*sandbox) Mount(*mount.Addition) error { return errors.ErrUnsupported }

func (s *sandbox) Empty() { s.KillDescendants() }

func (s *sandbox) Close() syscall.Rusage {
	usage := s.Sandbox.Close()
	if s.broker != nil {
		s.broker.Close()
	}
	return usage
}
