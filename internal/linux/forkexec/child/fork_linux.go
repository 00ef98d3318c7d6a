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
	var memory layout
	if options.LongLived {
		memory = findLayout()
	}
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if options.CloneFlags&unix.CLONE_NEWUSER != 0 {
		lowerProcessLimit()
		defer restoreProcessLimit()
	}
	return forkAndServe(options.CloneFlags, memory, requests, events)
}

//go:nosplit
//go:norace
func forkAndServe(flags uintptr, memory layout, requests, events int) (int, syscall.Errno) {
	pid, errno := clone(flags)
	if pid != 0 {
		return pid, errno
	}
	adopt(requests, events)
	closeAllBut(min(requests, events), max(requests, events))
	if memory.pageSize != 0 {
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

// layout is what a child must know of its address space to drop its parent's memory.
type layout struct {
	pageSize uintptr
	// The process's arguments and environment lie between these two, above all else.
	argumentsFrom, argumentsTo uintptr
}

func findLayout() layout {
	// The kernel puts those strings between the targets of these two entries of the auxiliary vector.
	const atRandom, atExecFn = 25, 31
	found := layout{pageSize: uintptr(syscall.Getpagesize())}
	vector, _ := unix.Auxv() // if it is missing, munmap fails and stops the run
	for _, entry := range vector {
		switch entry[0] {
		case atRandom:
			found.argumentsFrom = entry[1] &^ (found.pageSize - 1)
		case atExecFn:
			found.argumentsTo = entry[1]
		}
	}
	return found
}

// stackInUse bounds the child's stack, to either side of any frame. The linker holds nosplit functions to less.
const stackInUse = 2048

// drop gives up every page but those of self and of the stack, so that a sandbox
// neither pins nor holds the memory of the program that made it. Code is read from
// the file again as it is needed.
//
//go:nosplit
//go:norace
func (l layout) drop() {
	// Anyone can read these through /proc/PID/cmdline, even of a non-dumpable process.
	require(call(unix.SYS_MUNMAP, l.argumentsFrom, l.argumentsTo-l.argumentsFrom, 0))

	var onStack byte
	stack := uintptr(unsafe.Pointer(&onStack))
	low, lowEnd := uintptr(unsafe.Pointer(&self)), uintptr(unsafe.Pointer(&self))+unsafe.Sizeof(self)
	high, highEnd := stack-stackInUse, stack+stackInUse
	if high < low {
		low, lowEnd, high, highEnd = high, highEnd, low, lowEnd
	}
	l.dropRange(0, low)
	l.dropRange(lowEnd, high)
	l.dropRange(highEnd, l.argumentsFrom)
}

// dropRange drops the whole pages in a range.
//
//go:nosplit
//go:norace
func (l layout) dropRange(from, to uintptr) {
	from = (from + l.pageSize - 1) &^ (l.pageSize - 1)
	to &^= l.pageSize - 1
	if from < to {
		try(unix.SYS_MADVISE, from, to-from, unix.MADV_DONTNEED)
	}
}
