// Package native is the backend that asks Linux for namespaces itself.
//
// It does not stop a command from using up the machine's memory or processes,
// nor from writing to a FIFO in a granted folder.
package native

import (
	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/backend/namespaces"
	"github.com/carrel-sandbox/carrel/internal/gvisor"
	"github.com/carrel-sandbox/carrel/mount"
)

// Full has a /proc of its own.
var Full = &backend.Backend{
	Name: "native", Can: namespaces.Can, New: newFull, Prefork: preforkFull, Losses: namespaces.Losses,
}

// Weak shows the outer /proc, for containers in which no other can be mounted.
// In gVisor it has a /proc of its own, and is weak for what that kernel lacks.
var Weak = &backend.Backend{Name: "native", Weak: true, Can: namespaces.Can, New: newWeak, Losses: weakLosses}

func weakLosses(plan *mount.Plan) []string {
	if gvisor.IsKernel() {
		return append(namespaces.Losses(plan),
			"in gVisor, a protected name that appears or is replaced can be changed, which is reported at exit",
			"in gVisor, a device file inside a granted folder can be opened",
			"in gVisor, root can change the modes of granted devices and of what it sees in /sys",
			"in gVisor, limits.tmp does not bound the number of files, and no sandbox is held to a share")
	}
	lost := append(namespaces.Losses(plan), "other processes' command lines, mounts and OOM scores show")
	if plan.Nested {
		lost = append(lost, "with nested, the command can write the /proc entries of the user's other processes, "+
			"such as their OOM scores")
	}
	return lost
}
