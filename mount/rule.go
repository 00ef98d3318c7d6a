// Package mount decides which paths a sandbox may read and write, and turns that
// into an ordered plan of mounts.
//
// Rules bind canonical paths, not inodes: another hard link to a denied file,
// or another mount of its folder, is judged by its own path. Denials are about
// the host's files, so they do nothing inside a private folder.
//
// It is not stable API: its names are for carrel's other packages.
package mount

import "github.com/carrel-sandbox/carrel/profiles"

// Effect is what a Rule does to its path and all beneath it.
type Effect int

const (
	// Read grants reading.
	Read Effect = iota
	// Write grants reading and writing.
	Write
	// Connect grants one Unix socket of the host's.
	Connect
	// Device grants a device, or a folder of them, in /dev.
	Device
	// DenyRead denies reading and writing.
	DenyRead
	// DenyWrite denies writing.
	DenyWrite
	// Overlay grants reading a folder, and keeps what is written there from the host.
	Overlay
)

func (e Effect) denies() bool { return e == DenyRead || e == DenyWrite }

// Presence says what it means if a Rule's path does not exist.
type Presence int

const (
	// Required paths must exist, unless they are denied where nothing could create them.
	Required Presence = iota
	// Optional paths may be missing.
	Optional
	// Promised paths are files that the caller creates before the plan is applied.
	Promised
)

// Rule is one grant or denial.
type Rule struct {
	Effect Effect
	// Path is absolute. It is not cleaned, because "link/.." is not ".".
	Path string
	// Glob is the absolute pattern that Path stands for, if any. Path also counts
	// as written, so that a folder named "[id]" cannot slip past its rule.
	Glob     string
	Presence Presence
	// Shared says that other agents are meant to use the path. It grants nothing.
	Shared bool
	// Final and Yields are as in profiles.Path.
	Final, Yields bool
	// Draft keeps the changes of an Overlay.
	Draft  bool
	Origin profiles.Origin

	// builtIn rules were not written by the user, so they give way and never fail.
	builtIn bool
	// protects is the protected name that the rule is for, if any.
	protects string
	// ownCopy marks the one grant that reaches into the store of drafts.
	ownCopy bool
}

// origin is the zero value for no rule.
func (r *Rule) origin() profiles.Origin {
	if r == nil {
		return profiles.Origin{}
	}
	return r.Origin
}

// Request is everything that a Policy is resolved from.
type Request struct {
	Rules []Rule
	// Home is the absolute path of the home folder, which is private inside.
	Home string
	// HomeSource, if it has a Path, is the host's folder that is mounted at Home.
	HomeSource Rule
	// Private are more folders that are empty and writable inside, as /tmp is.
	Private []Rule
	// Unprotect lifts protected names.
	Unprotect []profiles.Text
	// ProtectDepth, unless it is 0, is how many levels of Workdir are searched for protected names.
	ProtectDepth int
	// Temporary, if set, is private in place of /tmp and Home.
	Temporary string
	// System adds an operating system's own files, unless it is 0.
	System System
	// Toolchains are folders of programs, to be granted with what they need to run.
	Toolchains []string
	// Foreseen paths count as empty folders where the host lacks them. Such a policy cannot be applied.
	Foreseen []string
	// Survey, if set, answers for the host where it can.
	Survey *Survey
	// Workdir is the absolute path of the folder in which the command starts.
	Workdir string
	// Getenv reads the caller's environment, which says where git and version managers keep their files.
	Getenv func(name string) string
	Drafts DraftRequest

	// These go into the Plan as they are.
	Nested                     bool
	ClosedSockets, OpenSockets bool
	PrivateSize                int64
}
