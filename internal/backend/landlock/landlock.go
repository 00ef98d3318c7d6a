// Package landlock is the weak backend for hosts that allow no namespaces at all,
// such as stock Docker and Kubernetes. Landlock restricts the files. Sockets and
// changes of metadata go to package broker.
package landlock

import (
	"fmt"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/linux/landlock"
	"github.com/carrel-sandbox/carrel/internal/textutil"
	"github.com/carrel-sandbox/carrel/mount"
)

// Backend is the landlock backend.
var Backend = &backend.Backend{
	Name: "landlock", Weak: true, New: newSandbox, Describe: describe, Losses: losses,
	Can: backend.Capabilities{IsolateLoopback: true, LimitReopening: func(*mount.Plan) bool { return true }},
}

func losses(*mount.Plan) []string {
	lost := []string{
		"the names and metadata of files outside the grants show",
		"other processes' command lines show",
		"protected names are only reported, and git folders are not protected by name",
	}
	if landlock.Version() < landlock.Scopes {
		lost = append(lost, "signals cross (the kernel's Landlock is below ABI 6)")
	}
	return lost
}

func describe(spec *backend.Spec) ([]string, error) {
	rules, err := rulesFor(spec)
	lines := make([]string, len(rules))
	for i, r := range rules {
		lines[i] = fmt.Sprintf("%-5s %s", r.access, textutil.Quote(r.path))
	}
	return lines, err
}
