package linux

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
	"github.com/carrel-sandbox/carrel/internal/linux/landlock"
	"github.com/carrel-sandbox/carrel/mount"
)

// This file has the steps that use Landlock.

func (l *Lockdown) landlock() landlock.ABI { return LandlockFor(l.Plan, l.Host.Landlock) }

// restrictFiles adds Landlock behind the mounts, for what mounts cannot stop: connecting
// to the host's sockets, and reopening a device or a FIFO for more than it was opened for.
// init is restricted itself, so that all commands share one domain and can signal each other.
func (b *builder) restrictFiles() {
	ruleset := landlock.NewRuleset(b.List, b.landlock())
	allow := func(path string, rights landlock.Rights) { ruleset.Allow(landlock.Rule{Path: path, Rights: rights}) }
	// This root is the sandbox's own, so the rule covers none of the host's other files.
	allow("/", landlock.ReadFile|landlock.Execute|landlock.List)
	for _, step := range b.Plan.Steps {
		switch {
		case step.Op == mount.Proc, step.Op == mount.BindWrite && !step.IsFolder:
			allow(step.Path, landlock.WriteFile)
		// /dev is read-only, and folders that are granted during the run are mounted beneath it.
		case step.Op == mount.Private, step.Op == mount.BindWrite, step.Op == mount.BindOverlay, step.Op == mount.Devices:
			allow(step.Path, landlock.WriteFile|landlock.Change)
		}
	}
	if b.Plan.OpenSockets {
		allow("/", landlock.Connect)
	}
	for _, socket := range b.Plan.Sockets {
		allow(socket, landlock.Connect)
	}
	b.allowReopeningPassed(ruleset)
	ruleset.Enforce()
}

func (b *builder) allowReopeningPassed(ruleset *landlock.Ruleset) {
	for _, file := range b.Passed {
		if file.Source == backend.FromHost {
			ruleset.AllowReopening(b.Pass(fmt.Sprint("descriptor ", file.Number), file.HostFD), file.OpenFlags)
		}
	}
}

// The rest is for a sandbox without namespaces.

// confineSignals lets init end the sandbox with kill(-1).
func (b *builder) confineSignals() {
	landlock.NewSignalScope(b.List).Enforce()
	// Were the scope not in force, that would end all of the user's processes. So the
	// list fails, on a bad descriptor, unless a signal to the supervisor is refused.
	b.To("confine signals", "")
	b.Add(unix.SYS_KILL, sys.Int(b.Host.Pid), sys.Int(0)).Tolerate(unix.EPERM)
	b.Then(func() { b.Add(unix.SYS_FCNTL, sys.Int(-1), sys.Int(unix.F_GETFD)) })
}

// adoptOrphans does for init what a pid namespace would: it can find all that the commands leave running.
func (b *builder) adoptOrphans() {
	b.To("list a process's children", "")
	b.Add(unix.SYS_PRCTL, sys.Int(unix.PR_SET_CHILD_SUBREAPER), sys.Int(1))
	b.open("/proc/thread-self/children", unix.O_RDONLY).Into(sys.ChildList)
	// Or it would keep the supervisor's working directory in use.
	b.Add(unix.SYS_CHDIR, sys.Str("/"))
}

// prepareRuleset opens every granted path once. Each command enforces the ruleset on itself, and so does the broker's helper.
func (b *builder) prepareRuleset() {
	ruleset := landlock.NewRuleset(b.List, b.landlock())
	ruleset.Keep()
	b.Send(sys.Ruleset)
	for _, rule := range b.Rules {
		ruleset.Allow(rule)
	}
	b.allowReopeningPassed(ruleset)
}

func (b *builder) enforceRuleset() {
	ruleset := landlock.KeptRuleset(b.List, b.landlock())
	if b.command.Uses(backend.Terminal) {
		ruleset.AllowReopening(sys.Terminal, unix.O_RDWR)
	}
	ruleset.Enforce()
}
