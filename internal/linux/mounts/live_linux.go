package mounts

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/gvisor"
	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
	"github.com/carrel-sandbox/carrel/mount"
)

// Live is the mount namespace of a running sandbox, by descriptors.
type Live struct{ UserNamespace, MountNamespace, Root int }

// Join takes over the descriptors of a mount namespace and its root.
func Join(namespace, root int) (Live, error) {
	// bubblewrap leaves its command in a user namespace below the owner.
	owner, err := unix.IoctlRetInt(namespace, unix.NS_GET_USERNS)
	live := Live{owner, namespace, root}
	if err != nil {
		live.Close()
		return live, fmt.Errorf("cannot find the owner of the sandbox's mounts: %w", err)
	}
	return live, nil
}

// Edit is a list of mounts to add to a running sandbox.
type Edit struct {
	calls
	root sys.FD
}

// Edit starts a list. It is run by a child, because only a process with one
// thread can join a user namespace. No one inside sees that child.
func (l Live) Edit() Edit {
	c := calls{List: &sys.List{}}
	l.enterUserNamespace(c)
	return l.enterMountNamespace(c)
}

// EditAllowingPing is Edit, and first lets a group make ICMP echo sockets in the sandbox's network namespace. That
// is for an init which has no right to do so itself. As for any other init, a refusal is no error.
func (l Live) EditAllowingPing(network, gid int) Edit {
	c := calls{List: &sys.List{}}
	l.enterUserNamespace(c)
	c.Add(unix.SYS_SETNS, c.Pass("network namespace", network), sys.Int(unix.CLONE_NEWNET))
	// bubblewrap calls the caller's group 0 in the owning user namespace, unless that is the command's too.
	for _, group := range []int{0, gid} {
		groups := fmt.Sprintf("%d %[1]d", group)
		write := c.WriteFile("/proc/sys/net/ipv4/ping_group_range", groups, unix.EROFS, unix.EACCES, unix.EPERM, unix.ENOENT)
		write.Tolerate(unix.EINVAL)
	}
	return l.enterMountNamespace(c)
}

func (l Live) enterUserNamespace(c calls) {
	c.Add(unix.SYS_SETNS, c.Pass("user namespace", l.UserNamespace), sys.Int(unix.CLONE_NEWUSER))
}

func (l Live) enterMountNamespace(c calls) Edit {
	c.Add(unix.SYS_SETNS, c.Pass("mount namespace", l.MountNamespace), sys.Int(unix.CLONE_NEWNS))
	return Edit{c, c.Pass("root", l.Root)}
}

func (e Edit) open(path string) sys.FD {
	return Open(e.List, e.root, relative("/", path), LastLink).Returns("target")
}

// Isolate keeps out what the host mounts from now on, which would arrive writable.
func (e Edit) Isolate() Edit {
	e.Add(unix.SYS_MOUNT, sys.Int(0), sys.Str("/"), sys.Int(0), sys.Int(unix.MS_REC|unix.MS_PRIVATE))
	return e
}

// Restrict mounts Hide or ReadOnly on whatever is at path now.
func (e Edit) Restrict(op mount.Op, path string, isFolder bool) Edit {
	if op == mount.Hide {
		e.attach(e.mask(mount.Step{IsFolder: isFolder, Opaque: true}, readOnly), e.open(path), "")
		return e
	}
	return e.Bind(path, path, unix.MOUNT_ATTR_RDONLY)
}

// Bind mounts one path of the sandbox on another, with more attributes. Bound
// on itself, a folder cannot be renamed.
func (e Edit) Bind(source, target string, attributes uint64) Edit {
	e.attach(e.clone(e.open(source), attributes), e.open(target), "")
	return e
}

// Open opens a path of the sandbox's. how must refuse symlinks.
func (l Live) Open(path string, how *unix.OpenHow) (int, error) {
	if gvisor.IsKernel() {
		return openByNames(l.Root, path, int(how.Flags))
	}
	return unix.Openat2(l.Root, "."+path, how)
}

// openByNames does without openat2. It opens one name at a time, and follows none.
func openByNames(root int, path string, flags int) (int, error) {
	const asItIs = unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC
	file, err := unix.Openat(root, ".", asItIs, 0)
	if err != nil {
		return -1, err
	}
	names := strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
	for i, name := range names {
		in := file
		file, err = unix.Openat(in, name, asItIs, 0)
		unix.Close(in)
		if err != nil {
			return -1, err
		}
		mayBeLink := i == len(names)-1 && flags&unix.O_NOFOLLOW != 0
		if _, err := fsutil.ReadlinkAt(file, ""); err == nil && !mayBeLink {
			unix.Close(file)
			return -1, unix.ELOOP
		}
	}
	if flags&unix.O_PATH != 0 {
		return file, nil
	}
	defer unix.Close(file)
	return unix.Open(fmt.Sprint("/proc/self/fd/", file), flags, 0)
}

// Close closes the descriptors.
func (l Live) Close() {
	for _, fd := range []int{l.UserNamespace, l.MountNamespace, l.Root} {
		unix.Close(fd)
	}
}
