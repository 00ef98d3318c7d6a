package mounts

import (
	"golang.org/x/sys/unix"

	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
	"github.com/carrel-sandbox/carrel/internal/linux/hostcheck"
	"github.com/carrel-sandbox/carrel/mount"
)

// fillDevices fills the folder /dev of the new root.
func (t *tree) fillDevices() {
	for _, path := range mount.DeviceFiles() {
		t.makeFile(t.root, path[1:])
		t.attachOnce(t.cloneDevice(path), t.root, path[1:])
	}
	t.makeFolder(t.root, "dev/pts")
	options := terminalOptions()
	if t.stage != nil {
		// Without the flag, gVisor shows every other program's terminals. It would take mode for the folder's.
		options = []string{"newinstance", "", "ptmxmode", "0666"}
	}
	terminals := t.newFilesystem("devpts", unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NOEXEC, options...)
	t.attachOnce(terminals, t.root, "dev/pts")
	for _, link := range [][2]string{
		{"dev/ptmx", "pts/ptmx"}, {"dev/fd", "/proc/self/fd"},
		{"dev/stdin", "/proc/self/fd/0"}, {"dev/stdout", "/proc/self/fd/1"}, {"dev/stderr", "/proc/self/fd/2"},
	} {
		t.makeLink(t.root, link[0], link[1])
	}
}

func (t *tree) cloneDevice(path string) sys.FD {
	if t.stage != nil {
		return t.stage.copyDevice(path)
	}
	return t.clonePath(path, device)
}

func terminalOptions() []string { return []string{"ptmxmode", "0666", "mode", "0620"} }

// Proc says how to mount /proc.
type Proc struct {
	// Outer binds the host's. It is for containers that cover parts of theirs, where the kernel mounts no new one.
	Outer bool
	// Ready means that the one at /proc is the sandbox's own already, as bubblewrap leaves it.
	Ready bool
	// ReadOnly is for the owner of /proc, who could write the kernel's settings without any capability.
	ReadOnly bool
	// Hidden are the files to cover.
	Hidden []string
}

// ProcFor returns the way to mount /proc for this user.
func ProcFor(outer bool) Proc {
	readOnly, hidden := hostcheck.ProcRules()
	return Proc{Outer: outer, ReadOnly: readOnly, Hidden: hidden}
}

func (t *tree) mountProc(folder sys.FD, name string) {
	var proc sys.FD
	attributes := writable | unix.MOUNT_ATTR_NOEXEC
	// A user namespace is set up by writing in /proc. Nest closes the rest of it.
	if (t.proc.ReadOnly || t.proc.Outer) && !t.plan.Nested {
		attributes |= readOnly
	}
	if t.proc.Outer || t.proc.Ready {
		proc = t.clonePath("/proc", uint64(attributes))
	} else {
		proc = t.newFilesystem("proc", attributes)
	}
	if t.stage != nil {
		t.hideInProc(func(file string) sys.Call { return t.stage.openName(proc, file, 0) })
		t.attachOnce(proc, folder, name)
		return
	}
	t.attach(proc, folder, name)
	t.hideInProc(func(file string) sys.Call { return Open(t.List, proc, file, NoLinks) })
	t.Close(proc)
}

func (t *tree) hideInProc(open func(file string) sys.Call) {
	for _, file := range t.proc.Hidden {
		target := open(file).Tolerate(unix.ENOENT).Returns("target")
		t.Then(func() {
			t.attachOnce(t.mask(mount.Step{}, 0), target, "")
			t.Close(target)
		})
	}
}
