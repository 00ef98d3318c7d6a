package namespaces

import (
	"fmt"

	"github.com/carrel-sandbox/carrel/internal/linux/landlock"
	"github.com/carrel-sandbox/carrel/mount"
)

// refusesUnixSockets is true where only seccomp, which cannot see paths, can close the host's sockets.
func refusesUnixSockets(plan *mount.Plan) bool {
	return plan.ClosedSockets && !plan.OpenSockets && landlockFor(plan) < landlock.Sockets
}

// Check refuses a plan that this kernel cannot hold.
func Check(plan *mount.Plan) error {
	if refusesUnixSockets(plan) && len(plan.Sockets) > 0 {
		return fmt.Errorf("cannot open the socket %s and keep the host's others closed, which takes Landlock ABI 9 and no nested; allow no Unix socket, or all", plan.Sockets[0])
	}
	return nil
}
