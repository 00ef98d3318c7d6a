package mount

import (
	"fmt"

	"github.com/carrel-sandbox/carrel/profiles"
)

// Plan is a sandbox's whole file tree. It starts from an empty root, which
// ends up read-only.
type Plan struct {
	// Steps are in order: a folder comes before its contents.
	Steps []Step
	// Guards are the denials that the host can undo by replacing a file.
	Guards []Guard
	// Sockets are the host's Unix sockets that the command may connect to.
	Sockets []string
	// ClosedSockets keeps the host's other sockets closed on every kernel, if need be
	// by refusing the command all named Unix sockets. OpenSockets opens each one that it can see.
	ClosedSockets, OpenSockets bool
	// Nested lets the command make namespaces, and mounts of its own in them.
	Nested bool
	// PrivateSize bounds, in bytes, each folder that is kept in memory. 0 leaves that to the kernel.
	PrivateSize int64
	// Home is the private home folder, if there is one. It is thrown away, unless
	// HomeSource names the host's folder that is mounted there. What the steps
	// create in that one must be there before they are applied.
	Home, HomeSource string
	// Drafts must be made ready before the steps are applied.
	Drafts []Draft
}

// IsKeptHome reports whether a step mounts a persistent home.
func (p *Plan) IsKeptHome(step Step) bool { return p.HomeSource != "" && step.Path == p.Home }

// InKeptHome reports whether a step's path is in a persistent home, and so exists already.
func (p *Plan) InKeptHome(step Step) bool { return p.HomeSource != "" && step.CreateIn == p.Home }

// Op is what a Step puts at its path.
type Op int

const (
	// Folder is an empty folder on the way to a deeper step.
	Folder Op = iota + 1
	// Symlink is a link to Step.Text.
	Symlink
	// Generated is a read-only file that holds Step.Text.
	Generated
	// BindRead is the host's own path, read-only.
	BindRead
	// BindWrite is the host's own path, writable.
	BindWrite
	// BindOverlay is the host's own folder, under a private layer that takes every change.
	BindOverlay
	// Private is an empty writable folder that is gone at exit.
	Private
	// Proc is a /proc that shows only the sandbox's processes.
	Proc
	// Devices is a /dev with only the harmless devices.
	Devices
	// BindDevice is the host's own device, or folder of them.
	BindDevice
	// Hide covers what is there with something that cannot be opened. If Step.Text is
	// set, a backend that has mounts covers it with a read-only file that holds that.
	Hide
	// ReadOnly makes what is there read-only.
	ReadOnly
)

// DeviceFiles returns the host's devices that a Devices step shows.
func DeviceFiles() []string {
	return []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}
}

func (op Op) String() string {
	names := [...]string{
		Folder: "folder", Symlink: "symlink", Generated: "generated", BindRead: "read", BindWrite: "write",
		BindOverlay: "overlay", Private: "private", Proc: "proc", Devices: "devices",
		BindDevice: "device", Hide: "hide", ReadOnly: "read-only",
	}
	if op < Folder || op > ReadOnly {
		return fmt.Sprintf("Op(%d)", int(op))
	}
	return names[op]
}

// Step puts one thing at one canonical path.
type Step struct {
	Op   Op
	Path string
	// IsFolder and IsLink tell what the host has at Path.
	IsFolder, IsLink bool
	// Text is the target of a Symlink or the contents of a Generated file.
	Text string
	// CreateIn is the root, Private or Hide folder in which Path must first be
	// created. It is empty if Path is the host's, and so exists already.
	CreateIn string
	// Pinned are folders in this mount that must not be renamed, deepest first.
	Pinned []string
	// Draft, if set, is the path of the draft that has the layers of a BindOverlay.
	Draft string
	// Sealed is for a Folder in which the command is not to create anything. It gets SealedMode.
	Sealed bool
	// Opaque is for a hidden folder that cannot even be searched. See MaskMode.
	Opaque bool
	Origin profiles.Origin
}

// PrivateMode returns the permissions of a Private folder, in octal.
func (s Step) PrivateMode() string {
	if s.Path == "/tmp" || s.Path == varTmp || s.Path == "/dev/shm" {
		return "1777"
	}
	return "0700"
}

// Guard is a denial to remount when something new appears at its path.
type Guard struct {
	// Op is Hide or ReadOnly, or Symlink for a link that a denial is spelled
	// through. The denial holds only while that link leads to Text.
	Op         Op
	Path, Text string
	// Grant is the path of the host's mount that Path lies in.
	Grant string
	// Absent means that nothing was at Path when the plan was made.
	Absent bool
	// Protected means that the denial is a built-in protected name.
	Protected bool
	Origin    profiles.Origin
}

// File is a generated file, which replaces the host's.
type File struct {
	Path, Text string
	// Masks means that it replaces a file that is denied.
	Masks bool
}
