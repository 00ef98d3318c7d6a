package mounts

import (
	"errors"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
)

// Nest readies the finished tree at the list's root for a command that makes
// namespaces of its own. It covers the tree with a copy, which EnterCopy then enters.
//
// In an inner namespace the kernel locks each mount to the one that it covers. But
// pivot_root can drop the tree whole, and where a denied file is no mount point any
// more, it can be deleted through a folder that was opened earlier. pivot_root
// drops only the copy. The tree beneath stays in every namespace, out of reach.
func Nest(list *sys.List, how Proc) error {
	c := calls{List: list}
	c.To("prepare for inner namespaces", "/")
	root := Open(list, sys.Int(unix.AT_FDCWD), "/", NoLinks).Returns("root")
	proc := Open(list, root, "proc", NoLinks).Returns("proc")
	if how.ReadOnly {
		if err := c.sealKernelEntries(proc); err != nil {
			return err
		}
	}
	copied := c.clone(root, 0)
	if !how.Outer {
		// The kernel mounts a new /proc only where one is uncovered, and no more writable than that one.
		bare := c.cloneAlone(proc)
		if how.ReadOnly {
			c.restrict(bare, readOnly, 0)
		}
		c.attachOnce(bare, proc, "")
	}
	c.attachOnce(copied, root, "")
	c.Close(proc)
	c.Close(root)
	return nil
}

// EnterAction is the purpose of the calls of EnterCopy.
const EnterAction = "enter the root for inner namespaces"

// EnterCopy needs CAP_SYS_CHROOT. Unlike "/", "/.." leads to what is mounted on the root.
func EnterCopy(list *sys.List) {
	list.To(EnterAction, "")
	list.Add(unix.SYS_CHROOT, sys.Str("/.."))
	list.Add(unix.SYS_CHDIR, sys.Str("/"))
}

// sealKernelEntries leaves only the processes' own folders writable.
func (c calls) sealKernelEntries(proc sys.FD) error {
	entries, err := os.ReadDir("/proc")
	if err != nil || !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == "sys" }) {
		return errors.New("root can have nested only where all of /proc can be listed; " +
			"run carrel as another user, or mount /proc without subset=pid")
	}
	for _, entry := range entries {
		if name := entry.Name(); entry.Type() != fs.ModeSymlink && (name[0] < '0' || name[0] > '9') {
			target := Open(c.List, proc, name, NoLinks).Returns("target")
			c.attachOnce(c.clone(target, readOnly), target, "")
			c.Close(target)
		}
	}
	return nil
}
