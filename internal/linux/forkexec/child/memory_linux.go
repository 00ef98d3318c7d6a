package child

import (
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// This file keeps the parent's memory from a child.

// OmitMemory makes the kernel leave the heap out of a fork, which is quicker than to copy and drop it.
// That lasts, and holds for every fork of the process. So only a program may set it that has no C code,
// and that starts other programs only as package os/exec does by default, by vfork. Set it before any fork.
var OmitMemory bool

// omitting is held for a whole fork, since the next one would omit this one's stack.
var omitting sync.Mutex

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
			found.argumentsFrom = found.roundDown(entry[1])
		case atExecFn:
			found.argumentsTo = entry[1]
		}
	}
	return found
}

// stackInUse bounds the child's stack, to either side of any frame. The linker holds nosplit functions to less.
const stackInUse = 2048

// omit marks all that lies above self, but for the stack and the arguments. The code lies below.
//
//go:nosplit
//go:norace
func (l layout) omit() syscall.Errno {
	from := l.roundUp(uintptr(unsafe.Pointer(&self)) + unsafe.Sizeof(self))
	try(unix.SYS_MADVISE, from, l.argumentsFrom-from, unix.MADV_DONTFORK) // the gaps make it return ENOMEM

	var onStack byte
	stack := l.roundDown(uintptr(unsafe.Pointer(&onStack)) - stackInUse)
	stackEnd := l.roundUp(uintptr(unsafe.Pointer(&onStack)) + stackInUse)
	_, errno := call(unix.SYS_MADVISE, stack, stackEnd-stack, unix.MADV_DOFORK)
	return errno
}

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
	from = l.roundUp(from)
	to = l.roundDown(to)
	if from < to {
		try(unix.SYS_MADVISE, from, to-from, unix.MADV_DONTNEED)
	}
}

//go:nosplit
//go:norace
func (l layout) roundDown(address uintptr) uintptr { return address &^ (l.pageSize - 1) }

//go:nosplit
//go:norace
func (l layout) roundUp(address uintptr) uintptr { return l.roundDown(address + l.pageSize - 1) }
