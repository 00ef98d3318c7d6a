package child

import (
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A fork copies the page tables of all that the program has, at some 30 ms for
// each GiB. So a large program does not fork itself. It executes itself again,
// which copies nothing, and that small process forks the child and exits.
//
// Go initialises packages in the order of their paths, as far as their imports
// allow. Since this one does not import os, its init function takes the new
// process over before any package that does has run.

const (
	flagsVariable     = "CARREL_FORK_FLAGS"
	longLivedVariable = "CARREL_FORK_LONG_LIVED"
)

// The descriptors that the new process starts with.
const (
	HelperRequests = 3
	HelperEvents   = 4
)

// Forked is the first message on the request socket, when a helper has made the child.
type Forked struct{ Pid, Errno int32 }

// HelperEnvironment is the whole environment with which to execute this program as the helper.
func (o Options) HelperEnvironment() []string {
	return []string{
		flagsVariable + "=" + strconv.FormatUint(uint64(o.CloneFlags), 10),
		longLivedVariable + "=" + strconv.FormatBool(o.LongLived),
		// These keep the runtime from starting threads and opening files that it would never use.
		"GOMAXPROCS=1", "GOGC=off",
	}
}

func init() {
	text, isHelper := syscall.Getenv(flagsVariable)
	// A setuid program must not become a server of system calls for whoever starts it.
	if !isHelper || IsPrivilegedExec() {
		return
	}
	flags, _ := strconv.ParseUint(text, 10, 64)
	longLived, _ := syscall.Getenv(longLivedVariable)
	// CLONE_PARENT makes the child that of the large program, which can then wait for it.
	options := Options{CloneFlags: uintptr(flags) | unix.CLONE_PARENT, LongLived: longLived == "true"}
	pid, errno := Fork(options, HelperRequests, HelperEvents)
	forked := Forked{int32(pid), int32(errno)}
	_, _ = syscall.Write(HelperRequests, unsafe.Slice((*byte)(unsafe.Pointer(&forked)), unsafe.Sizeof(forked)))
	syscall.Exit(0)
}

// IsPrivilegedExec reports whether this program gained rights by being executed.
func IsPrivilegedExec() bool {
	const atSecure = 23
	vector, _ := unix.Auxv()
	for _, entry := range vector {
		if entry[0] == atSecure {
			return entry[1] != 0
		}
	}
	return true
}
