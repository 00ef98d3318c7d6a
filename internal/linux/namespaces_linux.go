package linux

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
	"github.com/carrel-sandbox/carrel/internal/linux/mounts"
)

// This file has the steps that set the namespaces up.

// Namespaces are those that a Native init is cloned into. finishNamespaces adds the other five,
// since the supervisor would have to wait for those of the clone.
const Namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWPID

type socketKind struct{ domain, kind int }

// gatewaySockets are those that every gateway asks for. Any other costs a round trip.
var gatewaySockets = [...]socketKind{
	{unix.AF_NETLINK, unix.SOCK_RAW},
	{unix.AF_INET, unix.SOCK_STREAM}, {unix.AF_INET6, unix.SOCK_STREAM},
	{unix.AF_INET, unix.SOCK_STREAM}, {unix.AF_INET6, unix.SOCK_STREAM},
	{unix.AF_INET, unix.SOCK_DGRAM}, {unix.AF_INET, unix.SOCK_STREAM},
}

// sendGatewaySockets gives the supervisor sockets that belong to the sandbox's network
// namespace. It binds and serves them from outside, so no relay has to run inside.
func (b *builder) sendGatewaySockets() {
	b.To("make the gateway's sockets", "")
	for _, kind := range gatewaySockets {
		b.gatewaySockets = append(b.gatewaySockets, sendSocket(b.List, kind, unix.EAFNOSUPPORT))
	}
}

func sendSocket(list *sys.List, k socketKind, tolerated ...unix.Errno) sys.FD {
	const flags = unix.SOCK_NONBLOCK | unix.SOCK_CLOEXEC
	socket := list.Add(unix.SYS_SOCKET, sys.Int(k.domain), sys.Int(k.kind|flags), sys.Int(0)).Tolerate(tolerated...).Returns("socket")
	list.Then(func() { list.Send(socket) })
	return socket
}

// mapUser gives the commands the caller's own uid and gid, and no other.
func (b *builder) mapUser() {
	b.To("map the user into the namespace", "")
	// The files in /proc/self of a non-dumpable process belong to root.
	b.Add(unix.SYS_PRCTL, sys.Int(unix.PR_SET_DUMPABLE), sys.Int(1))
	if !b.Host.GVisor { // it may lack the file, and no command has the capability to call setgroups
		b.WriteFile("/proc/self/setgroups", "deny")
	}
	b.WriteFile("/proc/self/gid_map", fmt.Sprintf("%d %[1]d 1", b.Host.GID))
	b.WriteFile("/proc/self/uid_map", fmt.Sprintf("%d %[1]d 1", b.Host.UID))
}

func (b *builder) finishNamespaces() {
	b.To("make the sandbox's namespaces", "")
	b.Add(unix.SYS_UNSHARE, sys.Int(unix.CLONE_NEWNS|unix.CLONE_NEWNET|unix.CLONE_NEWIPC|unix.CLONE_NEWUTS))
	b.To("set up the namespaces", "")
	// Apart from the rest, since an outer carrel may refuse this one and gVisor has none. It only hides the cgroups' names.
	if !b.Host.GVisor {
		b.Add(unix.SYS_UNSHARE, sys.Int(unix.CLONE_NEWCGROUP)).Tolerate(unix.EPERM)
	}
	// These two are conveniences and no walls, and containers refuse them: a host name
	// of its own, and any port for servers inside, as root has outside.
	b.Add(unix.SYS_SETHOSTNAME, sys.Str(backend.Hostname), sys.Int(len(backend.Hostname))).Tolerate(unix.EPERM)
	b.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0", unix.EROFS, unix.EACCES, unix.EPERM, unix.ENOENT)
}

// allowPing lets the command's group make ICMP echo sockets, as most systems do. They reach only the sandbox's own
// loopback, like every other socket. It is a convenience, which containers refuse.
func (b *builder) allowPing() {
	b.To("allow ping", "")
	b.WriteFile("/proc/sys/net/ipv4/ping_group_range", fmt.Sprintf("%d %[1]d", b.Host.GID),
		unix.EROFS, unix.EACCES, unix.EPERM, unix.ENOENT)
}

func (b *builder) open(path string, flags int) sys.Call {
	return b.Add(unix.SYS_OPENAT, sys.Int(unix.AT_FDCWD), sys.Str(path), sys.Int(flags|unix.O_CLOEXEC))
}

func (b *builder) mountRoot() {
	const fixedCalls, callsPerStep = 192, 7
	b.Grow(fixedCalls + callsPerStep*len(b.Plan.Steps))
	mounts.Build(b.List, b.Plan, b.Proc)
}

func (b *builder) coverRootWithCopy() { b.fail(mounts.Nest(b.List, b.Proc)) }
func (b *builder) enterCopyOfRoot()   { mounts.EnterCopy(b.List) }

// segmentsPath lists the System V shared memory of the IPC namespace that it was opened in.
const segmentsPath = "/proc/sysvipc/shm"

// sendHandles gives the supervisor what it needs to mount more, and to measure the private folders.
func (b *builder) sendHandles() {
	send := func(name, path string, tolerated ...unix.Errno) sys.FD {
		b.To("open", path)
		file := b.open(path, unix.O_RDONLY).Tolerate(tolerated...).Returns(name)
		b.Then(func() { b.Send(file) })
		return file
	}
	b.mountNamespace = send("mount namespace", "/proc/self/ns/mnt")
	b.root = send("new root", "/")
	if b.Plan.Home != "" {
		b.home = send("home", b.Plan.Home)
	}
	if b.Measured {
		b.segments = send("segments", segmentsPath, unix.ENOENT)
	}
}
