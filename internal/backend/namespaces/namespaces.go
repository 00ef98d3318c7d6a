// Package namespaces is what the native and bwrap backends share.
package namespaces

import (
	"os"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/linux"
	"github.com/carrel-sandbox/carrel/internal/linux/hostcheck"
	"github.com/carrel-sandbox/carrel/internal/linux/landlock"
	"github.com/carrel-sandbox/carrel/mount"
)

// Can is what such a backend can do.
var Can = backend.Capabilities{
	Mount: true, ProtectNames: true, IsolateLoopback: true,
	LimitReopening: usesLandlock, TrapWrites: linux.CanTrapWrites,
}

func usesLandlock(plan *mount.Plan) bool {
	return linux.LandlockFor(plan, landlock.Version()) >= landlock.Usable
}

// Losses returns what such a backend does not enforce of a plan, on this kernel.
func Losses(plan *mount.Plan) (lost []string) {
	switch {
	case plan.ClosedSockets:
	case plan.Nested:
		lost = append(lost, "with nested, a host socket inside a granted folder is reachable")
	case landlock.Version() < landlock.Sockets:
		lost = append(lost, "a host socket inside a granted folder is reachable (the kernel's Landlock is below ABI 9)")
	}
	if err := linux.CanTrapWrites(); err != nil {
		lost = append(lost, "git folders are not protected by name, and refused writes are not explained ("+err.Error()+")")
	}
	if plan.Nested {
		lost = append(lost, nestedLosses(plan)...)
	}
	return lost
}

func nestedLosses(plan *mount.Plan) []string {
	lost := []string{
		"with nested, the command reaches more of the kernel, such as its file systems and packet filters",
		"with nested, only a cgroup bounds what the command keeps in a tmpfs of its own",
		"with nested, a protected name that the host replaces, or that a later grant brings, can be changed",
		"with nested, an inner /proc shows the names of the user's keys",
	}
	if hostcheck.OwnsProc() {
		lost = append(lost, "with nested, root can read about the kernel's memory in an inner /proc")
	}
	if linux.KeepsSetfcap(plan, os.Geteuid()) {
		lost = append(lost, "with nested, root can give capabilities to a file in a write grant")
	}
	return lost
}
