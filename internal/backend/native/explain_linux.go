package native

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/linux/forkexec"
	"github.com/carrel-sandbox/carrel/internal/linux/hostcheck"
	"github.com/carrel-sandbox/carrel/internal/linux/mounts"
)

// explain adds the likely cause and the remedy to the failure of a system call.
func explain(err error) error {
	failure, ok := errors.AsType[*forkexec.Error](err)
	if !ok {
		return err
	}
	if remedy := hostRemedy(failure); remedy != "" {
		return backend.Unavailable{Cause: err, Remedy: remedy}
	}
	if remedy := runRemedy(failure); remedy != "" {
		return fmt.Errorf("%w; %s", err, remedy)
	}
	return err
}

// hostRemedy is only for what an agent cannot bring about. Using up the user's
// namespaces must not push the next agent into a weaker backend.
func hostRemedy(failure *forkexec.Error) string {
	refused := failure.Errno == unix.EPERM || failure.Errno == unix.EACCES
	switch {
	case failure.Trap == unix.SYS_CLONE && refused,
		makesNamespaces(failure) && (failure.Errno == unix.EINVAL || failure.Errno == unix.ENOSPC && hostcheck.NamespacesOff()):
		return hostcheck.NamespaceRemedy()
	case failure.Errno == unix.ENOSYS:
		return "it needs Linux 5.12 or newer, and a container runtime that knows that kernel's calls"
	case failure.Path == "/proc" && refused:
		return hostcheck.ProcRemedy
	case failure.Path == "" && refused:
		return hostcheck.RightsRemedy
	}
	return ""
}

func makesNamespaces(failure *forkexec.Error) bool {
	return failure.Trap == unix.SYS_CLONE || failure.Trap == unix.SYS_UNSHARE
}

func runRemedy(failure *forkexec.Error) string {
	switch {
	case makesNamespaces(failure) && failure.Errno == unix.ENOSPC:
		return "raise the sysctl user.max_user_namespaces and its kin, or end some sandboxes"
	case failure.Trap == unix.SYS_CLONE && failure.Errno == unix.EAGAIN:
		return "this user has too many processes: raise ulimit -u, or end some"
	case failure.Errno == unix.ELOOP:
		return "part of the path became a symlink during the start: find out what is changing it"
	case failure.Errno == unix.EACCES && unix.Geteuid() == 0:
		return "root has no special rights inside: make the path reachable by its mode, or run carrel as its owner"
	case failure.Errno == unix.ENOSPC:
		return "grant folders and not single files, or raise the sysctl fs.mount-max"
	case failure.Action == mounts.OverlayAction:
		return mounts.OverlayRemedy(failure)
	}
	return ""
}
