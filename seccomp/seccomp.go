// Package seccomp holds carrel's system call filters, compiled ahead of time so
// that the binary needs neither libseccomp nor cgo.
//
// The rules are in internal/rules. They close the parts of the kernel that lead
// out of a sandbox or that are often exploited. They do not judge paths or
// addresses, which seccomp cannot see.
//
// It is not stable API: its names are for carrel's other packages.
package seccomp

import (
	"embed"
	"fmt"
)

//go:generate go run -tags libseccomp ./internal/generate

//go:embed bpf/*.bpf
var compiled embed.FS

// Filter names one of the filters.
type Filter string

const (
	// Namespaces is the filter for a sandbox that has namespaces of its own.
	Namespaces Filter = "namespaces"
	// Nested is for one whose command may make more. It must be joined by NoCgroups, Narrowed, or one that extends it.
	Nested Filter = "nested"
	// NoCgroups refuses cgroup namespaces.
	NoCgroups Filter = "no-cgroups"
	// Shared is for one that has none. It must be joined by Brokered, or one that extends it.
	Shared Filter = "shared"
	// NoUnixSockets joins Namespaces where nothing else keeps the host's sockets closed.
	NoUnixSockets Filter = "no-unix-sockets"
	// GVisor joins Namespaces in that kernel.
	GVisor Filter = "gvisor"

	// The rest are installed with a listener, of which a process can have only one.

	// Brokered sends it the calls that Landlock does not judge, and those that stand in for namespaces.
	Brokered Filter = "brokered"
	// Writes sends it the calls that create, change, rename or remove a path, or connect to one.
	Writes Filter = "writes"
	// NarrowedWrites sends it those and the calls of Narrowed.
	NarrowedWrites Filter = "narrowed-writes"
	// Observed sends it the calls that name a path, those of Writes among them.
	Observed Filter = "observed"
	// BrokeredObserved sends it the calls of Brokered, and those that name a path.
	BrokeredObserved Filter = "brokered-observed"
	// BrokeredLookups sends it the calls of Brokered, and every open and stat.
	BrokeredLookups Filter = "brokered-lookups"
	// Narrowed sends it the calls that make a cgroup namespace or a writable file system.
	Narrowed Filter = "narrowed"
	// NarrowedObserved sends it those and the calls that name a path.
	NarrowedObserved Filter = "narrowed-observed"
)

// Program returns the filter for a GOARCH, as an array of struct sock_filter.
func (f Filter) Program(arch string) ([]byte, error) {
	program, err := compiled.ReadFile("bpf/" + string(f) + "_" + arch + ".bpf")
	if err != nil {
		return nil, fmt.Errorf("there is no system call filter for %s; carrel runs on amd64 and arm64", arch)
	}
	return program, nil
}
