//go:build linux && libseccomp

package rules

import (
	libseccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/sys/unix"
)

// fixedLimit refuses any change to one resource limit. The supervisor marks each
// command's process tree with that inherited limit, which has no other use. A nested
// sandbox is marked with another limit, so that a carrel inside it can mark its own commands.
func fixedLimit(resource uint64) []rule {
	return []rule{
		refuse(unix.EPERM, "setrlimit").whereBits(0, low32, resource),
		setsLimit().whereBits(1, low32, resource),
	}
}

// initLimits refuses any change to the limits of pid 1, so that no command can starve init.
func initLimits() []rule {
	return []rule{setsLimit().whereBits(0, low32, 1)}
}

// setsLimit matches a prlimit64 whose pointer to a new limit is not null.
func setsLimit() rule {
	return refuse(unix.EPERM, "prlimit64").where(2, libseccomp.CompareNotEqual, 0)
}
