package landlock

import (
	"errors"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/fsutil"
	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
	"github.com/carrel-sandbox/carrel/internal/linux/landlock"
	"github.com/carrel-sandbox/carrel/internal/linux/notify"
	"github.com/carrel-sandbox/carrel/internal/linux/notify/broker"
	"github.com/carrel-sandbox/carrel/internal/linux/notify/observe"
	"github.com/carrel-sandbox/carrel/internal/linux/pid1"
	"github.com/carrel-sandbox/carrel/internal/workspace/private"
	"github.com/carrel-sandbox/carrel/seccomp"
)

type box struct {
	*pid1.Process
	spec    *backend.Spec
	broker  *broker.Broker
	trapped *notify.Server
}

// newBox leaves init outside the command's Landlock domain and filter. That
// keeps the command from tracing it, and lets it clean up after a dead supervisor.
func newBox(spec *backend.Spec) (backend.Box, error) {
	abi := landlock.Version()
	if abi < landlock.Usable {
		return nil, backend.Unavailable{
			Cause: errors.New("there is no Landlock of ABI 2 or later here"),
			Mend:  "it needs Linux 5.19 or newer with landlock among its lsm= boot options, and a container runtime that knows its calls",
		}
	}
	rules, err := rulesFor(spec)
	if err != nil {
		return nil, err
	}
	process, ends, err := pid1.NewProcess(nil)
	if err != nil {
		return nil, err
	}
	program := pid1.NewProgram(&spec.Command, ends, 160+3*len(rules))
	if err = confine(program, spec, abi, rules); err == nil {
		err = process.Fork(program, 0)
	}
	if err != nil {
		process.Close()
		return nil, err
	}
	return &box{Process: process, spec: spec}, nil
}

func confine(program *pid1.Program, spec *backend.Spec, abi landlock.ABI, rules []rule) error {
	setup, handedRuleset := program.Setup, program.Hand()
	program.OpenSession()
	pid1.DropPrivileges(setup)
	if abi >= landlock.Scopes {
		landlock.NewSignalScope(setup).Enforce(setup)
	}
	program.Sweep(abi >= landlock.Scopes, private.Remover, string(spec.Scratch))

	ruleset := landlock.NewRuleset(setup, abi)
	setup.Add(unix.SYS_FCNTL, sys.Load(ruleset.FD()), sys.Int(unix.F_DUPFD_CLOEXEC)).Into(handedRuleset)
	for _, r := range rules {
		if r.optional {
			ruleset.AllowPath(r.path, r.rights(), unix.ENOENT, unix.EACCES, unix.ELOOP)
		} else {
			ruleset.AllowPath(r.path, r.rights())
		}
	}
	for i, file := range spec.Files {
		switch file.Source {
		case backend.FromHost:
			ruleset.AllowReopening(program.Source(i), file.OpenFlags)
		case backend.Terminal:
			ruleset.AllowReopening(program.Source(i), unix.O_RDWR)
		}
	}
	ruleset.Enforce(program.Launch)
	if _, err := pid1.FilterCalls(program.Launch, seccomp.Shared, 0); err != nil {
		return err
	}
	filter := seccomp.Brokered
	if spec.Observed {
		filter = seccomp.BrokeredObserved
	}
	// Without this flag, a signal would restart a call that the broker has made already.
	return program.Listen(filter, unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
}

func (r rule) rights() landlock.Rights {
	files, folders := landlock.ReadFile|landlock.Execute, landlock.List
	switch r.access {
	case list:
		files = 0
	case use:
		files |= landlock.WriteFile
	case write:
		files, folders = files|landlock.WriteFile, folders|landlock.Change
	}
	if r.isFolder {
		return files | folders
	}
	return files
}

func (b *box) Ready() (handles backend.Handles, err error) {
	b.Proceed()
	fds, err := b.Process.Ready()
	if failure, ok := errors.AsType[*sys.Error](err); ok && failure.Path == "" {
		return handles, backend.Unavailable{Cause: err, Mend: "it needs /proc, and a kernel with CONFIG_PROC_CHILDREN"}
	} else if err != nil {
		return handles, err
	}
	if handles.Init = b.Pid(); len(fds) > 1 {
		handles.Terminal = os.NewFile(uintptr(fds[1]), "private terminal")
	}
	b.broker = broker.New(broker.Config{
		Gateway: b.spec.Gateway, Ruleset: fds[0], Run: b.spec.Run,
		Reachable: func(path string) bool {
			return slices.Contains(b.spec.Plan.Sockets, path) || b.spec.Plan.OpenSockets && b.spec.Paths.Read(path).Allowed
		},
		Writable: func(path string) bool {
			return fsutil.Within(path, b.spec.Scratch.Home()) || fsutil.Within(path, b.spec.Scratch.Temporary()) ||
				b.spec.Paths.BeneathWriteGrant(path) && (!fsutil.Beneath(path, "/dev") || fsutil.Beneath(path, "/dev/shm"))
		},
	})
	return handles, b.spec.Gateway.Publish(b.broker.DialInside)
}

func (b *box) Start() error {
	handlers := notify.Handlers{}
	if b.spec.Observed {
		observe.Observer{Report: b.spec.Observe, OwnsSocket: b.broker.OwnsSocket}.Register(handlers)
	}
	b.broker.Register(handlers)
	handlers.Add(notify.Continue, unix.SYS_KILL)
	b.trapped = notify.NewServer(handlers)
	return b.StartWith(b.trapped.Serve)
}

func (b *box) Close() syscall.Rusage {
	// While init lives, so that the folder goes whenever the supervisor is killed.
	if b.broker != nil {
		b.Empty()
		b.spec.Emptied()
	}
	usage := b.Process.Close()
	if b.trapped != nil {
		b.trapped.Close()
	}
	if b.broker != nil {
		b.broker.Close()
	}
	return usage
}
