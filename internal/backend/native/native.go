// Package native is the backend that asks Linux for namespaces itself.
//
// It does not stop a command from using up the machine's memory or processes,
// nor from writing to a FIFO in a granted folder.
package native

import (
	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/backend/namespaces"
	"github.com/carrel-sandbox/carrel/mount"
)

// Full has a /proc of its own.
var Full = &backend.Backend{
	Name: "native", Can: namespaces.Can, New: newFull, Prefork: preforkFull, Losses: namespaces.Losses,
}

// Weak shows the outer /proc, for containers in which no other can be mounted.
var Weak = &backend.Backend{Name: "native", Weak: true, Can: namespaces.Can, New: newWeak, Losses: weakLosses}

func weakLosses(plan *mount.Plan) []string {
	lost := append(namespaces.Losses(plan), "other processes' command lines, mounts and OOM scores show")
	if plan.Nested {
		lost = append(lost, "with nested, the command can write the /proc entries of the user's other processes, such as their OOM scores")
	}
	return lost
}
