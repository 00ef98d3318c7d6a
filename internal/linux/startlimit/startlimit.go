//go:build linux

// Package startlimit keeps the limit on open files that the process started with.
// Package syscall raises it, and tells no one the old value, on which programs
// that use select depend.
//
// This package must not import syscall. Packages are initialised in the order of
// their paths, as far as their imports allow, and so this one comes first.
package startlimit

import (
	"runtime"
	"unsafe"
)

// OpenFiles is the soft limit, or 0 if it is not known.
var OpenFiles = readOpenFiles()

//go:linkname rawSyscall6 syscall.RawSyscall6
func rawSyscall6(trap, a1, a2, a3, a4, a5, a6 uintptr) (r1, r2, errno uintptr)

// limit is not on the stack, which may move while the kernel has its address.
var limit struct{ soft, _ uint64 }

func readOpenFiles() uint64 {
	const resource = 7 // RLIMIT_NOFILE
	if prlimit, known := map[string]uintptr{"amd64": 302, "arm64": 261}[runtime.GOARCH]; known {
		_, _, _ = rawSyscall6(prlimit, 0, resource, 0, uintptr(unsafe.Pointer(&limit)), 0, 0)
	}
	return limit.soft
}
