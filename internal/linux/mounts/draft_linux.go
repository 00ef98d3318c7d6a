package mounts

import (
	"golang.org/x/sys/unix"

	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
	"github.com/carrel-sandbox/carrel/internal/workspace/draft"
	"github.com/carrel-sandbox/carrel/mount"
)

// draftOverlay is like overlay, with the layers of a draft. It closes the trees lower and kept, which
// is the draft's folder in the store. Only the overlay keeps a way to that.
func (c calls) draftOverlay(lower, kept, root sys.FD) sys.FD {
	layers := c.newFilesystem("tmpfs", writable)
	c.attach(layers, root, "")
	c.makeFolder(layers, "lower")
	c.makeFolder(layers, "draft")
	c.attachOnce(lower, layers, "lower")
	c.attachOnce(kept, layers, "draft")
	c.Add(unix.SYS_FCHDIR, layers)
	tree := c.newFilesystem("overlay", writable,
		"lowerdir", "draft/"+draft.MaskPath+":lower",
		"upperdir", "draft/"+draft.FilesPath,
		"workdir", "draft/"+draft.WorkPath,
		"userxattr", "",
		// Otherwise the end of each run would wait until all of the store's file system is on the disk.
		"volatile", "")
	c.Add(unix.SYS_UMOUNT2, sys.Str("."), sys.Int(unix.MNT_DETACH))
	c.Close(layers)
	return tree
}

// Draft is Edit.Overlay for a step that is a draft.
func (l Live) Draft(plan *mount.Plan, index int) Edit {
	step := plan.Steps[index]
	c := calls{List: &sys.List{}}
	// The store is not in the sandbox, so it is taken from a copy of the host's mounts.
	l.enterUserNamespace(c)
	c.Add(unix.SYS_UNSHARE, sys.Int(unix.CLONE_NEWNS))
	kept := c.clonePath(step.Draft, writable)
	c.Add(unix.SYS_MOUNT_SETATTR, kept, empty, sys.Int(unix.AT_EMPTY_PATH),
		sys.Ptr(unix.MountAttr{Propagation: unix.MS_PRIVATE}), sys.Int(unix.MOUNT_ATTR_SIZE_VER0))
	e := l.enterMountNamespace(c)
	lower := e.open(step.Path)
	return e.cover(lower, e.draftOverlay(e.clone(lower, 0), kept, e.root), plan, index)
}
