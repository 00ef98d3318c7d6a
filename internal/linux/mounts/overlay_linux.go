package mounts

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
	"github.com/carrel-sandbox/carrel/mount"
)

// OverlayAction is the purpose of the calls that make an overlay.
const OverlayAction = "overlay"

// overlay puts a layer in memory over the tree lower, which it closes.
//
// Older kernels take layers only by name, and only from mounted trees. So the
// layers are named within a tmpfs that no one else can reach, which for that
// moment is mounted on top of root, where it hides nothing.
func (c calls) overlay(lower, root sys.FD, plan *mount.Plan) sys.FD {
	layers := c.newFilesystem("tmpfs", writable, bounds(plan)...)
	c.attach(layers, root, "")
	for _, name := range []string{"lower", "upper", "work"} {
		c.makeFolder(layers, name)
	}
	c.attachOnce(lower, layers, "lower")
	c.Add(unix.SYS_FCHDIR, layers)
	// userxattr also turns redirects off, so nothing in the host's folder can lead around a denial.
	tree := c.newFilesystem("overlay", writable, "lowerdir", "lower", "upperdir", "upper", "workdir", "work", "userxattr", "")
	c.Add(unix.SYS_UMOUNT2, sys.Str("."), sys.Int(unix.MNT_DETACH))
	c.Close(layers)
	return tree
}

// Overlay turns the read-only mount of a plan's step into an overlay.
func (e Edit) Overlay(plan *mount.Plan, index int) Edit {
	lower := e.open(plan.Steps[index].Path)
	return e.cover(lower, e.overlay(e.clone(lower, 0), e.root, plan), plan, index)
}

// cover mounts the overlay tree on a step's mount, lower. An overlay shows no mounts
// of its lower layer, so those of later steps are copied onto it.
func (e Edit) cover(lower, tree sys.FD, plan *mount.Plan, index int) Edit {
	path := plan.Steps[index].Path
	e.attach(tree, lower, "")
	copied := path
	for _, step := range plan.Steps[index+1:] {
		if !fsutil.Beneath(step.Path, path) {
			break
		} else if copied != path && fsutil.Beneath(step.Path, copied) {
			continue
		}
		copied = step.Path
		source := Open(e.List, lower, relative(path, copied), LastLink).Returns("source")
		target := Open(e.List, tree, relative(path, copied), LastLink).Returns("target")
		e.attachOnce(e.clone(source, 0), target, "")
		e.Close(source)
		e.Close(target)
	}
	return e
}

// OverlayRemedy explains the kernel's refusal of an overlay, or returns "".
func OverlayRemedy(err error) string {
	switch {
	case errors.Is(err, unix.EINVAL):
		return "the kernel takes no folder that has a mount beneath it, or that lies on two overlays already: " +
			"name the folders beside that mount, or move it to a plain file system; " +
			"a draft also needs XDG_STATE_HOME on a local file system that is no overlay"
	case errors.Is(err, unix.ENODEV), errors.Is(err, unix.EPERM):
		return "this host lets no user namespace mount an overlay: run `modprobe overlay` as root, or grant the folder for reading"
	}
	return ""
}
