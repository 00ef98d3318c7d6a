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
	return rules
}
