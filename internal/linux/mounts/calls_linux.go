package mounts

import (
	"golang.org/x/sys/unix"

	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"

	"github.com/carrel-sandbox/carrel/mount"
)

// The attributes of mounts.
const (
	writable = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	readOnly = writable | unix.MOUNT_ATTR_RDONLY
	// device is read-only so that root cannot chmod the host's node. Writing to the device still works.
	device = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NOEXEC | unix.MOUNT_ATTR_RDONLY
)

var (
	// NoLinks opens a canonical path, and fails if any part of it has become a link.
	NoLinks = &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	// LastLink is NoLinks, except that it opens a link at the very end as itself.
	LastLink = &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC | unix.O_NOFOLLOW, Resolve: unix.RESOLVE_NO_SYMLINKS}

	empty = sys.Str("")
)

// calls adds mount calls to a list.
type calls struct {
	*sys.List
	// stage is nil except in gVisor.
	stage *stage
}

// Open adds the opening of a path that starts at a folder's descriptor.
func Open(list *sys.List, folder sys.Arg, path string, how *unix.OpenHow) sys.Call {
	return list.Add(unix.SYS_OPENAT2, folder, sys.Str(path), sys.Ptr(*how), sys.Int(unix.SizeofOpenHow))
}

// openPath is Open, in gVisor too. name is what a listing calls the descriptor.
func (c calls) openPath(name string, folder sys.Arg, path string, how *unix.OpenHow) sys.FD {
	if c.stage != nil {
		return c.stage.open(folder, path, how)
	}
	return Open(c.List, folder, path, how).Returns(name)
}

// relative is path as seen from the folder base, which holds it.
func relative(base, path string) string {
	if base == "/" {
		return path[1:]
	}
	return path[len(base)+1:]
}

// clone copies the mounts at an open file, as a tree that is attached nowhere yet.
func (c calls) clone(file sys.FD, attributes uint64) sys.FD {
	if c.stage != nil {
		tree := c.stage.clone(file, unix.MS_REC)
		c.restrict(tree, attributes, 0)
		return tree
	}
	tree := c.Add(unix.SYS_OPEN_TREE, file, empty,
		sys.Int(unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH|unix.AT_RECURSIVE)).Returns("tree")
	c.restrict(tree, attributes, unix.AT_RECURSIVE)
	return tree
}

// cloneFromHost is clone for what the host has at path, where it may have more mounts.
func (c calls) cloneFromHost(file sys.FD, path string, attributes uint64) sys.FD {
	if c.stage == nil {
		return c.clone(file, attributes)
	}
	// gVisor ignores nodev, nosuid adds nothing to no_new_privs, and no one could write to a read-only device.
	if attributes&unix.MOUNT_ATTR_RDONLY == 0 || attributes == device {
		return c.clone(file, 0)
	}
	return c.stage.cloneReadOnly(file, path, attributes)
}

// cloneAlone is clone for one mount, without those beneath it.
func (c calls) cloneAlone(file sys.FD) sys.FD {
	if c.stage != nil {
		return c.stage.clone(file, 0)
	}
	const flags = unix.OPEN_TREE_CLONE | unix.OPEN_TREE_CLOEXEC | unix.AT_EMPTY_PATH
	return c.Add(unix.SYS_OPEN_TREE, file, empty, sys.Int(flags)).Returns("tree")
}

func (c calls) restrict(tree sys.FD, attributes uint64, flags int) {
	switch {
	case attributes == 0:
	case c.stage != nil:
		c.stage.remount(tree, attributes)
	default:
		c.Add(unix.SYS_MOUNT_SETATTR, tree, empty, sys.Int(unix.AT_EMPTY_PATH|flags),
			sys.Ptr(unix.MountAttr{Attr_set: attributes}), sys.Int(unix.MOUNT_ATTR_SIZE_VER0))
	}
}

// clonePath copies what the calling process sees at an absolute path.
func (c calls) clonePath(path string, attributes uint64) sys.FD {
	file := c.openPath("file", sys.Int(unix.AT_FDCWD), path, NoLinks)
	tree := c.cloneFromHost(file, path, attributes)
	c.Close(file)
	return tree
}

// newFilesystem makes a mount that is attached nowhere yet. options are names and values in turn.
func (c calls) newFilesystem(kind string, attributes int, options ...string) sys.FD {
	if c.stage != nil {
		return c.stage.newFilesystem(kind, attributes, options)
	}
	context := c.Add(unix.SYS_FSOPEN, sys.Str(kind), sys.Int(unix.FSOPEN_CLOEXEC)).Returns("context")
	c.configure(context, append(options, "source", kind))
	c.Add(unix.SYS_FSCONFIG, context, sys.Int(unix.FSCONFIG_CMD_CREATE))
	tree := c.Add(unix.SYS_FSMOUNT, context, sys.Int(unix.FSMOUNT_CLOEXEC), sys.Int(attributes)).Returns(kind)
	c.Close(context)
	return tree
}

// configure takes an option with an empty value for a flag.
func (c calls) configure(context sys.FD, options []string) {
	for ; len(options) > 0; options = options[2:] {
		if name, value := options[0], options[1]; value == "" {
			c.Add(unix.SYS_FSCONFIG, context, sys.Int(unix.FSCONFIG_SET_FLAG), sys.Str(name))
		} else {
			c.Add(unix.SYS_FSCONFIG, context, sys.Int(unix.FSCONFIG_SET_STRING), sys.Str(name), sys.Str(value))
		}
	}
}

// attach mounts tree at name in folder, or on folder itself if name is empty.
func (c calls) attach(tree, folder sys.FD, name string) {
	if c.stage != nil {
		c.stage.attach(tree, folder, name)
		return
	}
	c.Add(unix.SYS_MOVE_MOUNT, tree, empty, folder, sys.Str(name),
		sys.Int(unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH))
}

// attachOnce is attach for a tree that is not needed again.
func (c calls) attachOnce(tree, folder sys.FD, name string) {
	c.attach(tree, folder, name)
	c.Close(tree)
}

// mask makes the mount of a Hide step. A folder is covered by one that cannot be listed, and a
// file by a device on a nodev mount, which not even root can open.
func (c calls) mask(step mount.Step, attributes int) sys.FD {
	if step.IsFolder {
		return c.newFilesystem("tmpfs", attributes, "mode", step.MaskMode())
	}
	if c.stage != nil {
		return c.duplicate(c.stage.mask)
	}
	return c.clonePath(mount.MaskDevice, readOnly)
}

func (c calls) duplicate(fd sys.FD) sys.FD {
	return c.Add(unix.SYS_FCNTL, fd, sys.Int(unix.F_DUPFD_CLOEXEC), sys.Int(0)).Returns("copy")
}

// makeFolder tolerates one that is there already, as pinned folders are made early.
func (c calls) makeFolder(in sys.FD, name string) {
	c.Add(unix.SYS_MKDIRAT, in, sys.Str(name), sys.Int(0o755)).Tolerate(unix.EEXIST)
}

func (c calls) makeFile(in sys.FD, name string) {
	c.Add(unix.SYS_MKNODAT, in, sys.Str(name), sys.Int(unix.S_IFREG|0o444))
}

func (c calls) makeLink(in sys.FD, name, text string) {
	c.Add(unix.SYS_SYMLINKAT, sys.Str(text), in, sys.Str(name))
}

// writeFile returns the new file, still open.
func (c calls) writeFile(in sys.FD, name, text string) sys.FD {
	file := c.Add(unix.SYS_OPENAT, in, sys.Str(name),
		sys.Int(unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC), sys.Int(0o644)).Returns("file")
	c.Add(unix.SYS_WRITE, file, sys.Str(text), sys.Int(len(text)))
	return file
}
