// Package backend is the contract between the supervisor and the ways of building
// a sandbox. Every backend builds from the same Spec. None holds any policy, and
// none calls the supervisor: what it has to say, it publishes as an event.
package backend

import (
	"github.com/carrel-sandbox/carrel/filter"
	"github.com/carrel-sandbox/carrel/internal/event"
	"github.com/carrel-sandbox/carrel/internal/supervisor/limits"
	"github.com/carrel-sandbox/carrel/internal/workspace/private"
	"github.com/carrel-sandbox/carrel/mount"
)

// Hostname is the machine's name inside, where a backend can set it.
const Hostname = private.Hostname

// Backend is one way to build a sandbox.
type Backend struct {
	// Name is as in a profile. Two backends may share it, if one is weak.
	Name string
	Weak bool
	Can  Capabilities

	// New starts to build a sandbox. It is nil on a system that has no such backend.
	New Builder
	// Prefork may be nil. It forks init, which goes on to make the namespaces while the caller works out the Spec.
	// build is then called instead of New, at most once. discard ends that init unless build has taken it.
	Prefork func() (build Builder, discard func())
	// Describe returns what the backend would be told, on any host. It may be nil.
	Describe func(*Spec) ([]string, error)
	// Losses returns what the backend does not enforce of a plan, on this host.
	Losses func(*mount.Plan) []string
}

// Builder starts to build a sandbox.
type Builder func(*Spec) (Sandbox, error)

// Preforked returns a copy of the backend for one sandbox, having called Prefork if there is one.
func (b *Backend) Preforked() (preforked *Backend, discard func()) {
	if b.Prefork == nil {
		return b, func() {}
	}
	preforked = new(*b)
	preforked.New, discard = b.Prefork()
	return preforked, discard
}

// Capabilities are what the supervisor must know of a backend. It never asks for one by name.
type Capabilities struct {
	// Mount means that the sandbox has a file tree of its own, to which paths can be
	// added while it runs. Without it, the private folders are in Spec.Scratch.
	Mount bool
	// ProtectNames means that protected names are read-only. Without it, a change is only reported.
	ProtectNames bool
	// IsolateLoopback means that the sandbox's localhost is its own. Without it, the gateway listens on the host's.
	IsolateLoopback bool
	// LimitReopening reports whether a passed FIFO or device can be reopened only
	// for what it is open for. If not, the supervisor passes a pipe instead.
	LimitReopening func(*mount.Plan) bool
	// TrapWrites says why the backend cannot serve Spec.GitFolders on this host. It is nil if it never can.
	TrapWrites func() error
}

// Title tells a weak backend from a full one of the same name.
func (b *Backend) Title() string {
	if b.Weak {
		return b.Name + " (weak)"
	}
	return b.Name
}

// Unavailable says that the host, and not the profile, keeps a backend from working.
type Unavailable struct {
	Cause  error
	Remedy string
}

func (u Unavailable) Error() string { return u.Cause.Error() + "; " + u.Remedy }
func (u Unavailable) Unwrap() error { return u.Cause }

// Spec is what a sandbox is built from.
type Spec struct {
	// Run is the run's id.
	Run     string
	Plan    *mount.Plan
	Paths   *mount.Policy
	Gateway *filter.Gateway
	// CallersPath is where a backend looks for a program that it needs.
	CallersPath []string
	// Scratch is set for a backend that cannot mount, and Loopback for one that cannot isolate localhost.
	Scratch  private.Folder
	Loopback filter.Loopback
	// Passed are the descriptors that the main command will get. They may be reopened through /dev/fd.
	Passed []File
	// Measured asks for Handles.Private and Handles.Segments.
	Measured bool
	// Shares, if set, are to be enforced by a backend that has namespaces.
	Shares *limits.Shares
	// ExplainWrites asks for the writes that the mounts refuse, where the backend can trap them.
	ExplainWrites bool
	// GitFolders are those that Plan has sealed, in which the backend makes the commands' writes.
	// GitOwner names the agent's own settings and hooks there.
	GitFolders []mount.GitFolder
	GitOwner   string

	// Events gets an event for each denial that had to be mounted again, and a failure if one could not be.
	Events *event.Queue
	// Accesses gets the file accesses of the commands that are Observed, and any command's refused writes.
	Accesses Accesses
}
