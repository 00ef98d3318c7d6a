package child

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// self is all the memory that a child uses, apart from its stack and its programs.
// The parent never writes to it, so each fork starts from zeros.
var self struct {
	kept [keptCount]int32
	// signalsConfined means that kill(-1) reaches only this process's descendants.
	signalsConfined bool
	reapingPaused   bool
	whenOrphaned    program
	// isSpawned is set in the fork that a Spawn has made.
	isSpawned bool
	// ending is set by any step after which the child must end.
	ending ending

	// commands holds the pid of each running command by its number, and commandsEnd is past the highest in use.
	commands    [MaxCommands]int32
	commandsEnd int32
	// mainPid is that of the Main command.
	mainPid   int32
	mainEnded bool

	// The rest are buffers for system calls. A nosplit function has little stack.
	request Request
	// program came with the request. toRun is set if it is to be run now.
	program program
	toRun   bool
	// lost is EMFILE if there was no room for the request's descriptors.
	lost    syscall.Errno
	reply   Reply
	event   Event
	polled  [2]unix.PollFd
	args    [6]uintptr
	number  int32
	buffer  [512]byte
	vector  struct{ base, size uintptr }
	message msghdr
	rights  struct {
		unix.Cmsghdr
		fds [MaxPassed + 1]int32
	}
	// passed is how many of rights.fds came with the last request.
	passed uint32
}

type ending int

const (
	// exiting leaves the cleaning up to the parent, and orphaned does not.
	exiting ending = iota + 1
	orphaned
)

// msghdr is unix.Msghdr without pointers, whose stores would call the garbage collector.
type msghdr struct {
	name, nameSize       uintptr
	vector, vectorSize   uintptr
	control, controlSize uintptr
	flags                int32
}

//go:nosplit
//go:norace
func call(trap, a, b, c uintptr) (uintptr, syscall.Errno) {
	result, _, errno := syscall.RawSyscall6(trap, a, b, c, 0, 0, 0)
	return result, errno
}

// try is for calls whose failure changes nothing that the child would do next.
//
//go:nosplit
//go:norace
func try(trap, a, b, c uintptr) { _, _, _ = syscall.RawSyscall6(trap, a, b, c, 0, 0, 0) }

//go:nosplit
//go:norace
func adopt(requests, events int) {
	for i := range self.kept {
		self.kept[i] = -1
	}
	self.kept[Requests] = int32(requests)
	self.kept[Events] = int32(events)
	pid, _ := call(unix.SYS_GETPID, 0, 0, 0)
	self.signalsConfined = pid == 1
}
