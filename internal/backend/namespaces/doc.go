// Package namespaces is what the backends with namespaces share, whoever makes those.
package namespaces

import (
	"github.com/carrel-sandbox/carrel/internal/linux/landlock"
	"github.com/carrel-sandbox/carrel/mount"
)

// Losses returns what such a backend does not hold of a plan, on this kernel.
func Losses(plan *mount.Plan) (lost []string) {
	switch {
	case plan.ClosedSockets:
	case plan.Nested:
		lost = append(lost, "with nested, a host socket inside a granted folder is reachable")
	case landlock.Version() < landlock.Sockets:
		lost = append(lost, "a host socket inside a granted folder is reachable (the kernel's Landlock is below ABI 9)")
	}
	if plan.Nested {
		lost = append(lost, nestedLosses(plan)...)
	}
	return lost
}
