//go:build linux && libseccomp

package rules

import (
	"slices"

	libseccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/sys/unix"
)

// brokered calls go to the supervisor: see package broker.
func brokered() []rule {
	return slices.Concat(brokeredWalls(), datagramCalls(), deviceCalls(), []rule{
		// Commands of one sandbox are in sibling Landlock domains, which cannot signal each other.
		trap("kill"),
		// These know nothing of Landlock. The one mode left out is that of a search along PATH.
		trap("access").where(1, libseccomp.CompareNotEqual, unix.X_OK),
		trap("faccessat", "faccessat2").where(2, libseccomp.CompareNotEqual, unix.X_OK),
		trap("prctl").whereBits(0, low32, unix.PR_SET_DUMPABLE).where(1, libseccomp.CompareEqual, 0),
	})
}

// brokeredWalls are the calls that nothing but the supervisor judges.
func brokeredWalls() []rule {
	return []rule{
		noOtherListener(),
		trap("socket", "bind", "listen", "connect"),
		trap("socketpair").whereBits(1, socketTypeMask, unix.SOCK_DGRAM),
		trap("chmod", "fchmod", "fchmodat", "chown", "fchown", "lchown", "fchownat", "truncate"),
		trap("utime", "utimes", "futimesat", "utimensat"),
		trap("setxattr", "lsetxattr", "fsetxattr", "removexattr", "lremovexattr", "fremovexattr"),
		trap("inotify_init", "inotify_init1", "inotify_add_watch"),
		// These act on any process of the user's. 0 is the caller.
		trap("prlimit64").where(0, libseccomp.CompareNotEqual, 0).where(2, libseccomp.CompareNotEqual, 0),
		trap("sched_setaffinity", "sched_setscheduler", "sched_setparam", "sched_setattr").
			where(0, libseccomp.CompareNotEqual, 0),
		trap("setpriority", "ioprio_set").where(1, libseccomp.CompareNotEqual, 0),
	}
}

// datagramCalls may have an address or an option that the broker's emulated datagram socket lacks.
// They are no wall: such a socket leads only to the supervisor.
func datagramCalls() []rule {
	// forkexec sends the listener itself with these flags, of which the kernel sees none.
	const untrapped = 1 << 32
	rules := []rule{
		trap("getsockname", "getpeername", "sendmmsg", "recvmsg", "recvmmsg"),
		trap("sendmsg").where(2, libseccomp.CompareNotEqual, untrapped),
		trap("sendto", "recvfrom").where(4, libseccomp.CompareNotEqual, 0),
		trap("getsockopt", "setsockopt").whereBits(1, low32, unix.SOL_SOCKET).whereBits(2, low32, unix.SO_REUSEPORT),
	}
	for _, level := range []uint64{unix.IPPROTO_IP, unix.IPPROTO_IPV6, unix.IPPROTO_UDP} {
		rules = append(rules, trap("getsockopt", "setsockopt").whereBits(1, low32, level))
	}
	for _, option := range []uint64{unix.SO_TYPE, unix.SO_DOMAIN, unix.SO_PROTOCOL} {
		rules = append(rules, trap("getsockopt").whereBits(1, low32, unix.SOL_SOCKET).whereBits(2, low32, option))
	}
	return rules
}

// deviceCalls may be about /dev/shm or a terminal. They are no wall: Landlock refuses what the supervisor misses.
func deviceCalls() []rule {
	rules := []rule{
		trap("link", "linkat", "unlink"),
		// libc's unlink, where there is no such call. A removal of a whole tree goes by descriptors.
		trap("unlinkat").whereBits(0, low32, unix.AT_FDCWD&low32).whereBits(2, low32, 0),
		trap("ioctl").whereBits(1, low32, unix.TIOCGPTPEER),
	}
	for i, call := range []string{"open", "openat"} {
		flags := uint(i + 1)
		rules = append(rules,
			trap(call).whereBits(flags, unix.O_ACCMODE, unix.O_RDWR),
			trap(call).whereBits(flags, unix.O_ACCMODE|unix.O_EXCL, unix.O_WRONLY))
		// shm_open for reading. What walks a tree adds one of the other flags.
		for goarch, flag := range map[string]struct{ noFollow, directory uint64 }{
			"amd64": {0x20000, 0x10000}, "arm64": {0x8000, 0x4000},
		} {
			wanted := flag.noFollow | unix.O_CLOEXEC
			others := flag.directory | unix.O_ACCMODE | unix.O_NOCTTY | unix.O_PATH
			rules = append(rules, trap(call).whereBits(flags, wanted|others, wanted).only(goarch))
		}
	}
	return rules
}

// shared takes the place of namespaces, together with brokered, where the host allows none.
func shared() []rule {
	const setFileAttributes = 0x401c5820 // FS_IOC_FSSETXATTR
	rules := []rule{
		// Landlock does not judge these either, and programs do without them.
		refuse(unix.ENOTTY, "ioctl").whereBits(1, low32, unix.FS_IOC_SETFLAGS),
		refuse(unix.ENOTTY, "ioctl").whereBits(1, low32, setFileAttributes),
		refuse(unix.ENOTTY, "ioctl").whereBits(1, low32, unix.FS_IOC_ENABLE_VERITY),

		// Below Landlock ABI 3, the right to read is enough to truncate. openat2 hides its flags.
		refuse(unix.ENOSYS, "openat2"),

		// Fast Open connects without connect.
		refuse(unix.EOPNOTSUPP, "sendto", "sendmmsg").whereBits(3, unix.MSG_FASTOPEN, unix.MSG_FASTOPEN),
		refuse(unix.EOPNOTSUPP, "sendmsg").whereBits(2, unix.MSG_FASTOPEN, unix.MSG_FASTOPEN),
		// This puts the connection off until the first write, when the port may be another's.
		refuse(unix.EOPNOTSUPP, "setsockopt").
			whereBits(1, low32, unix.IPPROTO_TCP).whereBits(2, low32, unix.TCP_FASTOPEN_CONNECT),
		// The ends of a pair of this type can send to any path.
		refuse(unix.EACCES, "socketpair").whereBits(1, socketTypeMask, unix.SOCK_RAW),

		// Every process of the user's shares these.
		refuse(unix.ENOSYS, "shmget", "shmat", "shmctl", "semget", "semop", "semtimedop", "semctl",
			"msgget", "msgsnd", "msgrcv", "msgctl", "mq_open", "mq_unlink"),
		// These act on a whole group, or on every process of the user's.
		refuse(unix.EPERM, "setpriority").where(0, libseccomp.CompareNotEqual, unix.PRIO_PROCESS),
		refuse(unix.EPERM, "ioprio_set").where(0, libseccomp.CompareNotEqual, 1), // IOPRIO_WHO_PROCESS
	}
	for i, call := range []string{"open", "openat"} {
		arg := uint(i + 1)
		rules = append(rules,
			refuse(unix.EACCES, call).whereBits(arg, unix.O_ACCMODE|unix.O_TRUNC, unix.O_RDONLY|unix.O_TRUNC),
			// Mode 3 asks Landlock for no right, and yet serves for ioctl, on any terminal.
			refuse(unix.EACCES, call).whereBits(arg, unix.O_ACCMODE, unix.O_ACCMODE))
	}
	// A source route sends packets to another address than the one that the supervisor has connected to.
	rules = append(rules,
		refuse(unix.EPERM, "setsockopt").whereBits(1, low32, unix.IPPROTO_IP).whereBits(2, low32, unix.IP_OPTIONS))
	for _, option := range []uint64{unix.IPV6_RTHDR, unix.IPV6_2292RTHDR, unix.IPV6_2292PKTOPTIONS} {
		rules = append(rules,
			refuse(unix.EPERM, "setsockopt").whereBits(1, low32, unix.IPPROTO_IPV6).whereBits(2, low32, option))
	}
	return rules
}
