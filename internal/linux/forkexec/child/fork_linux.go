package child

import (
	"math"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// SigsetSize is the size of the kernel's signal set, which is not libc's.
const SigsetSize = 8

// Options say how to make a child.
type Options struct {
	// CloneFlags are those of clone(2). With no exit signal among them, the host program's wait does not see the child.
	CloneFlags uintptr
	// LongLived makes the child drop its copy of the parent's memory.
	LongLived bool
}

// Fork makes a child that serves on two sockets, and returns its pid. events may be -1.
func Fork(options Options, requests, events int) (int, syscall.Errno) {
	if OmitMemory {
		omitting.Lock()
		defer omitting.Unlock()
	}
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if options.CloneFlags&unix.CLONE_NEWUSER != 0 {
		lowerProcessLimit()
		defer restoreProcessLimit()
	}
	return forkAndServe(options, findLayout(), requests, events)
}

//go:nosplit
//go:norace
func forkAndServe(options Options, memory layout, requests, events int) (int, syscall.Errno) {
	if OmitMemory {
		if errno := memory.omit(); errno != 0 {
			return -1, errno
		}
	}
	pid, errno := clone(options.CloneFlags)
	if pid != 0 {
		return pid, errno
	}
	adopt(requests, events)
	closeAllBut(min(requests, events), max(requests, events))
	if options.LongLived {
		memory.drop()
	}
	serve(false)
	return 0, 0
}

// clone returns pid 0 in the child, which has every signal blocked: Go's handlers cannot run there.
//
//go:nosplit
//go:norace
func clone(flags uintptr) (int, syscall.Errno) {
	// A nosplit function has no preemption point, so this all runs on one thread.
	all, before := ^uint64(0), uint64(0)
	_, _, errno := syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK,
		uintptr(unsafe.Pointer(&all)), uintptr(unsafe.Pointer(&before)), SigsetSize, 0, 0)
	if errno != 0 {
		return -1, errno
	}
	pid, errno := call(unix.SYS_CLONE, flags, 0, 0)
	if pid != 0 {
		_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&before)), 0, SigsetSize, 0, 0)
	}
	return int(pid), errno
}

// closeAllBut comes first, since a fork holds every file of the host program's, other sandboxes' sockets among them.
//
//go:nosplit
//go:norace
func closeAllBut(low, high int) {
	closeRange(0, low-1)
	closeRange(low+1, high-1)
	closeRange(high+1, math.MaxInt32)
}

//go:nosplit
//go:norace
func closeRange(first, last int) {
	if first <= last {
		require(call(unix.SYS_CLOSE_RANGE, uintptr(first), uintptr(last), 0))
	}
}

// require ends a new child if a step of its start has failed. The exit status is the errno.
//
//go:nosplit
//go:norace
func require(_ uintptr, errno syscall.Errno) {
	for errno != 0 {
		try(unix.SYS_EXIT_GROUP, uintptr(errno), 0, 0)
	}
}
