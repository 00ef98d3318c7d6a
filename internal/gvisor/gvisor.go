// Package gvisor recognises gVisor, a kernel that runs as a program and lacks some of Linux's calls.
package gvisor

import (
	"strings"

	"golang.org/x/sys/unix"
)

// IsKernel reports whether this process runs in gVisor.
//
// It goes by the kernel's release and build date, which no namespace, file or variable can change.
// Older releases do not give their name, but all of them give the same made-up date.
func IsKernel() bool {
	var system unix.Utsname
	_ = unix.Uname(&system) // it cannot fail
	return strings.HasSuffix(unix.ByteSliceToString(system.Release[:]), "-gvisor") ||
		unix.ByteSliceToString(system.Version[:]) == "#1 SMP Sun Jan 10 15:06:54 PST 2016"
}
