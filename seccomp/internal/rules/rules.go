//go:build linux && libseccomp

// Package rules says which system calls each filter refuses or traps, and why.
package rules

import (
	"slices"

	libseccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/sys/unix"
)

// Filter is a list of calls to refuse, or to send to the supervisor. Whatever it does not list is allowed.
type Filter struct {
	Name  string
	rules []rule
	// lastReviewed is the highest call that the rules took into account. From 424 on,
	// all architectures number alike.
	lastReviewed uint32
}

// All returns every filter.
func All() []Filter {
	namespaces := slices.Concat(common(), noNamespaces(), socketFamilies(), fixedLimit(unix.RLIMIT_LOCKS), initLimits())
	nested := slices.Concat(common(), onlyCopiedMounts(), socketFamilies(), fixedLimit(unix.RLIMIT_RTTIME),
		initLimits())
	withoutNamespaces := slices.Concat(common(), noNamespaces(), shared(), fixedLimit(unix.RLIMIT_LOCKS), initLimits())
	observedWrites := append(observed(), metadataWrites()...)
	usual := append(writes(), unixConnections()...)
	return []Filter{
		{Name: "namespaces", rules: namespaces, lastReviewed: unix.SYS_REMOVEXATTRAT},
		{Name: "nested", rules: nested, lastReviewed: unix.SYS_REMOVEXATTRAT},
		{Name: "no-cgroups", rules: cgroupNamespaces(refuse(unix.EPERM).action), lastReviewed: unix.SYS_REMOVEXATTRAT},
		// This ends before fchmodat2 and setxattrat, for which libc has older calls.
		{Name: "shared", rules: withoutNamespaces, lastReviewed: unix.SYS_CACHESTAT},
		{Name: "no-unix-sockets", rules: noUnixSockets(), lastReviewed: unix.SYS_REMOVEXATTRAT},
		{Name: "gvisor", rules: inGVisor(), lastReviewed: unix.SYS_REMOVEXATTRAT},
		// A process can have only one listener, so there is a filter for each mix. Refusals win over these.
		{Name: "brokered", rules: brokered(), lastReviewed: unix.SYS_REMOVEXATTRAT},
		{Name: "writes", rules: usual, lastReviewed: unix.SYS_REMOVEXATTRAT},
		{Name: "narrowed-writes", rules: append(narrowed(), usual...), lastReviewed: unix.SYS_REMOVEXATTRAT},
		{Name: "observed", rules: observedWrites, lastReviewed: unix.SYS_REMOVEXATTRAT},
		{Name: "narrowed", rules: narrowed(), lastReviewed: unix.SYS_REMOVEXATTRAT},
		{Name: "narrowed-observed", rules: append(narrowed(), observedWrites...), lastReviewed: unix.SYS_REMOVEXATTRAT},
		{Name: "brokered-lookups", rules: append(brokered(), lookups()...), lastReviewed: unix.SYS_REMOVEXATTRAT},
		{Name: "brokered-observed", rules: append(brokered(), observed()...), lastReviewed: unix.SYS_REMOVEXATTRAT},
	}
}

type rule struct {
	calls  []string
	action libseccomp.ScmpAction
	when   []libseccomp.ScmpCondition
	// goarch, if set, is the one architecture that has the rule.
	goarch string
}

func (r rule) only(goarch string) rule {
	r.goarch = goarch
	return r
}

func refuse(errno unix.Errno, calls ...string) rule {
	return rule{calls: calls, action: libseccomp.ActErrno.SetReturnCode(int16(errno))}
}

// trap sends calls to the supervisor.
func trap(calls ...string) rule { return rule{action: libseccomp.ActNotify, calls: calls} }

func (r rule) where(arg uint, op libseccomp.ScmpCompareOp, value uint64) rule {
	r.when = append(r.when, libseccomp.ScmpCondition{Argument: arg, Op: op, Operand1: value})
	return r
}

func (r rule) whereBits(arg uint, mask, value uint64) rule {
	r.when = append(r.when, libseccomp.ScmpCondition{Argument: arg, Op: libseccomp.CompareMaskedEqual, Operand1: mask,
		Operand2: value})
	return r
}

// low32 matches an int argument. The kernel ignores the upper half, so a plain
// comparison could be dodged by setting a bit there.
const low32 = 0xffff_ffff

func common() []rule {
	return []rule{
		// Its flags are behind a pointer. On ENOSYS, libc falls back to clone.
		refuse(unix.ENOSYS, "clone3"),
		// Calls made through a ring never pass this filter. On ENOSYS, libuv falls back.
		refuse(unix.ENOSYS, "io_uring_setup", "io_uring_enter", "io_uring_register"),
		// Keyrings and the kernel's log are shared by all of the user's processes.
		refuse(unix.EPERM, "keyctl", "add_key", "request_key", "syslog"),
		// These reach files without a path.
		refuse(unix.EPERM, "open_by_handle_at", "fanotify_init", "quotactl", "quotactl_fd"),
		// Common first steps of kernel exploits.
		refuse(unix.EPERM, "bpf", "perf_event_open", "userfaultfd", "modify_ldt"),
		// These need capabilities that are already gone. This is the second lock.
		refuse(unix.EPERM, "kexec_load", "kexec_file_load", "init_module", "finit_module", "delete_module",
			"reboot", "swapon", "swapoff", "acct", "iopl", "ioperm", "settimeofday", "clock_settime"),
		// These type into a terminal, where the user's shell would read it.
		refuse(unix.EPERM, "ioctl").whereBits(1, low32, unix.TIOCSTI),
		refuse(unix.EPERM, "ioctl").whereBits(1, low32, unix.TIOCLINUX),
		refuse(unix.EAFNOSUPPORT, "socketpair").where(0, libseccomp.CompareNotEqual, unix.AF_UNIX),
	}
}

// noOtherListener is for a filter whose listener is a wall. The kernel refuses a second
// only while the first is open, and then asks the newer. So a command that outlived
// the supervisor, or killed it, could let its own calls go on.
func noOtherListener() rule {
	const flag = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER
	return refuse(unix.EBUSY, "seccomp").whereBits(1, flag, flag)
}

func noNamespaces() []rule {
	rules := []rule{
		// These change the file tree, or leave it.
		refuse(unix.EPERM, "setns", "mount", "umount2", "pivot_root", "chroot", "open_tree", "move_mount",
			"fsopen", "fsconfig", "fsmount", "fspick", "mount_setattr"),
	}
	// A new user namespace brings back every capability, and with them most of the kernel.
	for _, flag := range []uint64{
		unix.CLONE_NEWUSER, unix.CLONE_NEWNS, unix.CLONE_NEWPID, unix.CLONE_NEWNET,
		unix.CLONE_NEWIPC, unix.CLONE_NEWUTS, unix.CLONE_NEWCGROUP,
	} {
		rules = append(rules, refuse(unix.EPERM, "clone", "unshare").whereBits(0, flag, flag))
	}
	return append(rules, refuse(unix.EPERM, "unshare").whereBits(0, unix.CLONE_NEWTIME, unix.CLONE_NEWTIME))
}

// socketFamilies leaves Unix, IP and netlink. Some of the others, AF_VSOCK above
// all, are not confined by a network namespace.
func socketFamilies() []rule {
	other := refuse(unix.EAFNOSUPPORT, "socket")
	rules := []rule{other.where(0, libseccomp.CompareGreater, unix.AF_NETLINK)}
	for family := range uint64(unix.AF_NETLINK) {
		if family != unix.AF_UNIX && family != unix.AF_INET && family != unix.AF_INET6 {
			rules = append(rules, other.where(0, libseccomp.CompareEqual, family))
		}
	}
	return rules
}

// socketTypeMask takes the flags off a socket's type.
const socketTypeMask = 0xf

// noUnixSockets leaves only pairs that are connected for good. The ends of a
// datagram pair can send to any path, and SOCK_RAW makes one too.
func noUnixSockets() []rule {
	return []rule{
		refuse(unix.EPERM, "socketpair").whereBits(1, socketTypeMask, unix.SOCK_DGRAM),
		refuse(unix.EPERM, "socketpair").whereBits(1, socketTypeMask, unix.SOCK_RAW),
		refuse(unix.EPERM, "socket").whereBits(0, low32, unix.AF_UNIX),
	}
}
