package namespaces

import (
	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
	"github.com/carrel-sandbox/carrel/internal/linux/landlock"
	"github.com/carrel-sandbox/carrel/internal/linux/mounts"
	"github.com/carrel-sandbox/carrel/internal/linux/pid1"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/seccomp"
)

// Furnish adds what init does once it is in the new root.
func Furnish(program *pid1.Program, plan *mount.Plan, command *backend.Command) error {
	if plan.Nested {
		mounts.EnterCopy(program.Setup)
	}
	for _, path := range []string{"/proc/self/ns/mnt", "/", plan.Home} {
		if path != "" {
			program.Setup.To("open", path)
			program.Setup.Add(unix.SYS_OPENAT, sys.Int(unix.AT_FDCWD), sys.Str(path), sys.Int(unix.O_RDONLY|unix.O_CLOEXEC)).Into(program.Hand())
		}
	}
	if command.Measured {
		handSegments(program)
	}
	program.OpenSession()
	if MapsRoot(plan) {
		pid1.DropPrivileges(program.Setup, unix.CAP_SETFCAP)
	} else {
		pid1.DropPrivileges(program.Setup)
	}
	if abi := landlockFor(plan); abi >= landlock.Usable {
		restrictFiles(program, abi, plan, command.Files)
	}
	if refusesUnixSockets(plan) {
		if _, err := pid1.FilterCalls(program.Launch, seccomp.NoUnixSockets, 0); err != nil {
			return err
		}
	}
	filter := listenedFilter(plan, command)
	if filter == "" && plan.Nested {
		_, err := pid1.FilterCalls(program.Launch, seccomp.NoCgroups, 0)
		return err
	} else if filter == "" {
		return nil
	}
	// Where the kernel has this flag (5.19, as Landlock ABI 2), a signal does not make an observed call fail with EINTR.
	flags := 0
	if landlock.Version() >= landlock.Usable {
		flags = unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	}
	return program.Listen(filter, flags)
}

// restrictFiles adds Landlock behind the mounts, for what mounts cannot stop:
// connecting to the host's sockets, and reopening a device or a FIFO for more
// than it was opened for.
func restrictFiles(program *pid1.Program, abi landlock.ABI, plan *mount.Plan, files []backend.File) {
	ruleset := landlock.NewRuleset(program.Setup, abi)
	// This root is the sandbox's own, so the rule covers none of the host's other files.
	ruleset.AllowPath("/", landlock.ReadFile|landlock.Execute|landlock.List)
	for _, step := range plan.Steps {
		switch {
		case step.Op == mount.Proc, step.Op == mount.BindWrite && !step.IsFolder:
			ruleset.AllowPath(step.Path, landlock.WriteFile)
		// /dev is read-only, and folders that are granted during the run are mounted beneath it.
		case step.Op == mount.Private, step.Op == mount.BindWrite, step.Op == mount.BindOverlay, step.Op == mount.Devices:
			ruleset.AllowPath(step.Path, landlock.WriteFile|landlock.Change)
		}
	}
	if plan.OpenSockets {
		ruleset.AllowPath("/", landlock.Connect)
	}
	for _, socket := range plan.Sockets {
		ruleset.AllowPath(socket, landlock.Connect)
	}
	for i, file := range files {
		if file.Source == backend.FromHost {
			ruleset.AllowReopening(program.Source(i), file.OpenFlags)
		}
	}
	ruleset.Enforce(program.Setup)
}
