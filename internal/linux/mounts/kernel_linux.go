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
		t.attachOnce(t.clonePath(path, device), t.root, path[1:])
	}
	t.makeFolder(t.root, "dev/pts")
	t.attachOnce(t.newFilesystem("devpts", unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NOEXEC, "ptmxmode", "0666", "mode", "0620"), t.root, "dev/pts")
	for _, link := range [][2]string{
		{"dev/ptmx", "pts/ptmx"}, {"dev/fd", "/proc/self/fd"},
		{"dev/stdin", "/proc/self/fd/0"}, {"dev/stdout", "/proc/self/fd/1"}, {"dev/stderr", "/proc/self/fd/2"},
	} {
		t.makeLink(t.root, link[0], link[1])
	}
}

// ProcSource says where the sandbox's /proc comes from.
type ProcSource bool

const (
	// FreshProc shows only the sandbox's processes.
	FreshProc ProcSource = true
	// OuterProc is for containers that cover parts of theirs, where the kernel mounts no other.
	OuterProc ProcSource = false
)

func (t *tree) mountProc(folder sys.Cell, name string) {
	var proc sys.Cell
	sealed, hidden := hostcheck.ProcRules()
	attributes := writable | unix.MOUNT_ATTR_NOEXEC
	// A user namespace is set up by writing in /proc. Nest closes the rest of it.
	if (sealed || t.proc == OuterProc) && !t.plan.Nested {
		attributes |= readOnly
	}
	if t.proc == OuterProc {
		proc = t.clonePath("/proc", uint64(attributes))
	} else {
		proc = t.newFilesystem("proc", attributes)
	}
	t.attach(proc, folder, name)
	for _, file := range hidden {
		target := Open(t.List, sys.Load(proc), file, NoLinks).Tolerate(unix.ENOENT).Result()
		t.Then(func() {
			t.attachOnce(t.mask(false, 0), target, "")
			t.Close(target)
		})
	}
	t.Close(proc)
}
