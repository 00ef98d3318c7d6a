//go:build linux && libseccomp

package rules

import (
	libseccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/sys/unix"
)

// brokered calls are made by the supervisor, on its own copy of what they name.
func brokered() []rule {
	return []rule{noOtherListener(), {action: libseccomp.ActNotify, calls: []string{
		"socket", "bind", "listen", "connect",
		"chmod", "fchmod", "fchmodat", "chown", "fchown", "lchown", "fchownat", "utimensat", "truncate",
		// Commands of one sandbox are in sibling Landlock domains, which cannot signal each other.
		"kill",
	}}}
}

// shared stands in for namespaces, together with brokered, where the host allows none.
func shared() []rule {
	const setFileAttributes = 0x401c5820 // FS_IOC_FSSETXATTR
	rules := []rule{
		// Landlock does not judge these either, and programs do without them.
		refuse(unix.ENOSYS, "utime", "utimes", "futimesat"),
		refuse(unix.EOPNOTSUPP, "setxattr", "lsetxattr", "fsetxattr", "removexattr", "lremovexattr", "fremovexattr"),
		refuse(unix.ENOTTY, "ioctl").whereBits(1, low32, unix.FS_IOC_SETFLAGS),
		refuse(unix.ENOTTY, "ioctl").whereBits(1, low32, setFileAttributes),
		refuse(unix.ENOTTY, "ioctl").whereBits(1, low32, unix.FS_IOC_ENABLE_VERITY),

		// Below Landlock ABI 3, the right to read is enough to truncate. openat2 hides its flags.
		refuse(unix.ENOSYS, "openat2"),

		// Fast Open connects without connect.
		refuse(unix.EOPNOTSUPP, "sendto", "sendmmsg").whereBits(3, unix.MSG_FASTOPEN, unix.MSG_FASTOPEN),
		refuse(unix.EOPNOTSUPP, "sendmsg").whereBits(2, unix.MSG_FASTOPEN, unix.MSG_FASTOPEN),
		// glibc's resolver insists on this option, which its stand-in socket lacks. Errno 0 is success.
		refuse(0, "setsockopt").whereBits(1, low32, unix.IPPROTO_IP).whereBits(2, low32, unix.IP_RECVERR),

		// Every process of the user's shares these.
		refuse(unix.ENOSYS, "shmget", "shmat", "shmctl", "semget", "semop", "semtimedop", "semctl",
			"msgget", "msgsnd", "msgrcv", "msgctl", "mq_open", "mq_unlink"),
		// These act on any process of the user's. Only 0, the caller, is left.
		refuse(unix.EPERM, "prlimit64").where(0, libseccomp.CompareNotEqual, 0).where(2, libseccomp.CompareNotEqual, 0),
		refuse(unix.EPERM, "sched_setaffinity", "sched_setscheduler", "sched_setparam", "sched_setattr").
			where(0, libseccomp.CompareNotEqual, 0),
		refuse(unix.EPERM, "setpriority", "ioprio_set").where(1, libseccomp.CompareNotEqual, 0),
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
	return append(rules, noDatagramPairs(unix.EACCES)...)
}
