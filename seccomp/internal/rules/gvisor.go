//go:build linux && libseccomp

package rules

import (
	"golang.org/x/sys/unix"
)

// inGVisor is what gVisor needs besides.
func inGVisor() []rule {
	// Commands are marked with this limit there, as the usual one cannot be set.
	rules := fixedLimit(unix.RLIMIT_RSS)
	// gVisor lets anyone make a device file, and ignores nodev.
	for _, kind := range []uint64{unix.S_IFCHR, unix.S_IFBLK} {
		rules = append(rules,
			refuse(unix.EPERM, "mknod").whereBits(1, unix.S_IFMT, kind),
			refuse(unix.EPERM, "mknodat").whereBits(2, unix.S_IFMT, kind))
	}
	return append(rules, initCannotBeStopped()...)
}

// initCannotBeStopped does what Linux does for any pid 1. A stopped init would end no command at its timeout.
// init blocks all other signals.
func initCannotBeStopped() []rule {
	const initPid, exitSignal = 1, 0xff
	refused := func(calls ...string) rule { return refuse(unix.EPERM, calls...) }
	rules := []rule{
		// A member of init's group could signal it without naming it.
		refused("setpgid").whereBits(1, low32, initPid),
		// The filter cannot see whose descriptor this is.
		refuse(unix.ENOSYS, "pidfd_send_signal"),
	}
	for _, signal := range []uint64{uint64(unix.SIGKILL), uint64(unix.SIGSTOP)} {
		rules = append(rules,
			refused("kill", "tkill", "rt_sigqueueinfo").whereBits(0, low32, initPid).whereBits(1, low32, signal),
			refused("tgkill", "rt_tgsigqueueinfo").whereBits(1, low32, initPid).whereBits(2, low32, signal),
			// These two have the kernel send the signal later.
			refused("fcntl").whereBits(1, low32, unix.F_SETSIG).whereBits(2, low32, signal),
			refused("clone").whereBits(0, exitSignal, signal))
	}
	return rules
}
