package forkexec

import (
	"errors"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// SigsetSize is the size of the kernel's signal set, which is not libc's.
const SigsetSize = 8

// StackInUse bounds the stack of a fork, to either side of any frame. The linker holds nosplit functions to less.
const StackInUse = 2048

// Fork clones the process, and returns pid 0 in the child. The child has every
// signal blocked, since Go's handlers cannot run there, and may call only nosplit
// functions. With no exit signal in flags, it is invisible to the host program's wait.
//
//go:nosplit
//go:norace
func Fork(flags uintptr) (int, syscall.Errno) {
	// A nosplit function has no preemption point, so this all runs on one thread.
	all, before := ^uint64(0), uint64(0)
	_, _, errno := syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK,
		uintptr(unsafe.Pointer(&all)), uintptr(unsafe.Pointer(&before)), SigsetSize, 0, 0)
	if errno != 0 {
		return -1, errno
	}
	keepStack()
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE, flags, 0, 0, 0, 0, 0)
	if pid != 0 {
		_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&before)), 0, SigsetSize, 0, 0)
	}
	return int(pid), errno
}

// Exit ends a child of Fork.
//
//go:nosplit
//go:norace
func Exit(status uintptr) {
	for {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, status, 0, 0, 0, 0, 0)
	}
}

// Reap waits for a child of Fork to end.
func Reap(pid int, usage *syscall.Rusage) (syscall.WaitStatus, error) {
	for {
		var status syscall.WaitStatus
		if _, err := syscall.Wait4(pid, &status, unix.WALL, usage); !errors.Is(err, unix.EINTR) {
			return status, err
		}
	}
}

// RunInChild runs the list in a process of its own, and returns the errno that stopped it.
func (l *List) RunInChild() error {
	var pid int
	var errno syscall.Errno
	Lean(func(bool) { pid, errno = l.forkAndRun() }, l)
	if errno != 0 {
		return errno
	}
	status, err := Reap(pid, nil)
	switch {
	case err != nil:
		return err
	case status.Signaled():
		return errors.New(status.Signal().String())
	case status.ExitStatus() != 0:
		return syscall.Errno(status.ExitStatus())
	}
	return nil
}

//go:nosplit
//go:norace
func (l *List) forkAndRun() (int, syscall.Errno) {
	pid, errno := Fork(0)
	if pid == 0 {
		_, errno = l.Run()
		Exit(uintptr(errno))
	}
	return pid, errno
}
