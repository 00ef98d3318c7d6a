package linux

import (
	"github.com/carrel-sandbox/carrel/internal/linux/landlock"
	"github.com/carrel-sandbox/carrel/mount"
)

// This file says which walls a plan gets on a kernel. Reports ask it on any system.

// LandlockFor returns the Landlock that a plan can use. Under any ruleset for files, nothing can be mounted.
func LandlockFor(plan *mount.Plan, kernel landlock.ABI) landlock.ABI {
	if plan.Nested {
		return 0
	}
	return kernel
}

// RefusesUnixSockets is true where only seccomp, which cannot see paths, can close the host's sockets.
func RefusesUnixSockets(plan *mount.Plan, kernel landlock.ABI) bool {
	return plan.ClosedSockets && !plan.OpenSockets && LandlockFor(plan, kernel) < landlock.Sockets
}

// KeepsSetfcap is true if commands keep CAP_SETFCAP, without which uid 0 cannot map itself into a new namespace.
func KeepsSetfcap(plan *mount.Plan, uid int) bool { return plan.Nested && uid == 0 }
