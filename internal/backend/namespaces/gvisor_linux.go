package namespaces

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/gvisor"
	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
	"github.com/carrel-sandbox/carrel/mount"
)

// CheckGVisor returns why a backend cannot run, if the kernel is gVisor's. Only weak native can.
func CheckGVisor(weakNative bool) error {
	if !gvisor.IsKernel() {
		return nil
	}
	// An old gVisor accepts the flag for a new mount namespace and makes none. Mounting there would change the host.
	if _, err := os.Stat("/proc/self/ns/mnt"); err != nil {
		return backend.Unavailable{
			Cause:  errors.New("this gVisor has no mount namespaces"),
			Remedy: "upgrade runsc to the release 20240729 or a later one, and use --weak",
		}
	}
	if !weakNative {
		return backend.Unavailable{
			Cause:  errors.New("gVisor enforces less of a sandbox than Linux does"),
			Remedy: "use the native backend with --weak",
		}
	}
	return nil
}

func checkPlanInGVisor(plan *mount.Plan) error {
	if plan.Nested {
		return errors.New("nested cannot be enforced in gVisor, where an inner namespace " +
			"could make a read-only mount writable; remove the key")
	}
	for _, step := range plan.Steps {
		if step.Op == mount.BindOverlay {
			return step.Origin.Errorf("cannot make an overlay or a draft of %s in gVisor, whose overlays need the real root; "+
				"grant a copy of the folder instead", step.Path)
		}
	}
	return nil
}

func explainNetworkInGVisor(err error) error {
	if errors.Is(err, unix.EPROTONOSUPPORT) {
		return fmt.Errorf("%w; gVisor has no network namespaces under --network=host, so start runsc without that", err)
	}
	return err
}

// sendAsAdministrator writes a request to the sandbox's netlink socket. Linux lets the owner of a user namespace
// configure its network. gVisor asks for CAP_NET_ADMIN in the sender's own, which a helper has in a new one.
func sendAsAdministrator(socket int, request []byte) error {
	list := &sys.List{}
	list.Add(unix.SYS_UNSHARE, sys.Int(unix.CLONE_NEWUSER))
	list.Add(unix.SYS_WRITE, list.Pass("netlink socket", socket), sys.Bytes(request), sys.Int(len(request)))
	return list.RunInChild()
}
