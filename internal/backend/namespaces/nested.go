package namespaces

import (
	"os"

	"github.com/carrel-sandbox/carrel/internal/linux/hostcheck"
	"github.com/carrel-sandbox/carrel/internal/linux/landlock"
	"github.com/carrel-sandbox/carrel/mount"
)

// landlockFor returns the Landlock that a plan can use. Under any ruleset for files, nothing can be mounted.
func landlockFor(plan *mount.Plan) landlock.ABI {
	if plan.Nested {
		return 0
	}
	return landlock.Version()
}

// MapsRoot is true if the command keeps CAP_SETFCAP, without which uid 0 cannot map itself into a new namespace.
func MapsRoot(plan *mount.Plan) bool { return plan.Nested && os.Geteuid() == 0 }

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
	if MapsRoot(plan) {
		lost = append(lost, "with nested, root can give capabilities to a file in a write grant")
	}
	return lost
}
