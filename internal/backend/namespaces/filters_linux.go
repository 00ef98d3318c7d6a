package namespaces

import (
	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
	"github.com/carrel-sandbox/carrel/internal/linux/pid1"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/seccomp"
)

// Filter returns the seccomp filter that init and the command are both under.
func Filter(plan *mount.Plan) seccomp.Filter {
	if plan.Nested {
		return seccomp.Nested
	}
	return seccomp.Namespaces
}

// listenedFilter returns the command's filter whose calls the supervisor hears, or "".
func listenedFilter(plan *mount.Plan, command *backend.Command) seccomp.Filter {
	switch {
	case plan.Nested && command.Observed:
		return seccomp.NarrowedObserved
	case plan.Nested && canListen():
		return seccomp.Narrowed
	case command.Observed:
		return seccomp.Observed
	}
	return ""
}

// canListen is false where something around carrel, such as another carrel, has the one listener.
func canListen() bool {
	trial := sys.NewList(2)
	trial.Add(unix.SYS_PRCTL, sys.Int(unix.PR_SET_NO_NEW_PRIVS), sys.Int(1))
	_, err := pid1.FilterCalls(trial, seccomp.Narrowed, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
	return err == nil && trial.RunInChild() == nil
}
