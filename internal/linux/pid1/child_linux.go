package pid1

// Everything in this file runs in the fork, without a Go runtime. It must be
// nosplit, allocate nothing, and store no pointer.

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/linux/forkexec"
)

// The descriptors that init waits on.
const (
	controlLine = iota
	socketLine
	childSignals
	waitedOn
)

// state is all the memory that init keeps once the command runs.
type state struct {
	// prologue tidies the fork, setup raises the walls, launch runs in the command's
	// process, and epilogue in init's just after.
	prologue, setup, launch, epilogue *forkexec.List

	polled            [waitedOn]unix.PollFd
	terminal, command int32
	pageSize, top     uintptr
	// forked is false in an init that has a runtime, whose memory must stay.
	forked bool
	// lends lets the command use init's memory until its exec, which saves a copy. It
	// needs the whole heap: after a call to assembly, Go reads its thread's storage there.
	lends bool
	// alone means that signalling every process reaches only the sandbox's.
	alone   bool
	sweeper sweeper

	request, report message
	socket          parcel
	status, group   int32
	signalInfo      unix.SignalfdSiginfo
}

//go:nosplit
//go:norace
func call(trap, a, b, c uintptr) (uintptr, syscall.Errno) {
	result, _, errno := syscall.RawSyscall6(trap, a, b, c, 0, 0, 0)
	return result, errno
}

// try is for calls whose failure changes nothing that init would do next.
//
//go:nosplit
//go:norace
func try(trap, a, b, c uintptr) { _, _, _ = syscall.RawSyscall6(trap, a, b, c, 0, 0, 0) }

//go:nosplit
//go:norace
func (s *state) fork(namespaces uintptr, earlySockets int) (int, syscall.Errno) {
	pid, errno := forkexec.Fork(namespaces)
	if pid != 0 {
		return pid, errno
	}
	if _, errno := s.prologue.Run(); errno != 0 {
		forkexec.Exit(uintptr(errno))
	}
	// First, so that the supervisor opens the gateway while the walls go up.
	for range earlySockets {
		s.onSocketRequest()
	}
	if !s.run(s.setup, setupFailed) {
		s.end(false)
	}
	s.sweeper.confined = true
	for {
		// The command can make poll fail, by lowering init's limits. Then all ends.
		if _, errno := call(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&s.polled)), waitedOn, 0); errno != 0 && errno != unix.EINTR {
			s.end(true)
		}
		s.dispatch()
	}
}

//go:nosplit
//go:norace
func (s *state) dispatch() {
	if s.polled[childSignals].Revents != 0 {
		s.onChildSignal()
	}
	if s.polled[controlLine].Revents != 0 {
		s.onRequest()
	}
	if s.polled[socketLine].Revents != 0 {
		s.onSocketRequest()
	}
}

//go:nosplit
//go:norace
func (s *state) run(list *forkexec.List, failure kind) (ok bool) {
	index, errno := list.Run()
	if errno != 0 {
		s.tell(controlLine, failure, int32(index), int32(errno))
	}
	return errno == 0
}

//go:nosplit
//go:norace
func (s *state) tell(on int, k kind, a, b int32) {
	s.report = message{k, a, b}
	try(unix.SYS_WRITE, uintptr(s.polled[on].Fd), uintptr(unsafe.Pointer(&s.report)), messageSize)
}

//go:nosplit
//go:norace
func (s *state) listen(on int) {
	if n, _ := call(unix.SYS_READ, uintptr(s.polled[on].Fd), uintptr(unsafe.Pointer(&s.request)), messageSize); n != messageSize {
		s.end(false)
	}
}

//go:nosplit
//go:norace
func (s *state) onSocketRequest() {
	s.listen(socketLine)
	fd, errno := call(unix.SYS_SOCKET, uintptr(s.request.a), uintptr(s.request.b)|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if errno == 0 {
		s.socket.rights.fds[0] = int32(fd)
		_, errno = call(unix.SYS_SENDMSG, uintptr(s.polled[socketLine].Fd), uintptr(unsafe.Pointer(&s.socket.header)), 0)
		try(unix.SYS_CLOSE, fd, 0, 0)
	}
	if errno != 0 {
		s.tell(socketLine, socketMade, int32(errno), 0)
	}
}

//go:nosplit
//go:norace
func (s *state) onRequest() {
	s.listen(controlLine)
	switch s.request.kind {
	case start:
		s.startCommand()
	case sweep:
		s.onCommandEnd()
		s.tell(controlLine, swept, 0, 0)
	case quit:
		s.end(true)
	case signal:
		s.signal(uintptr(s.request.a), backend.Scope(s.request.b))
	case setForeground:
		if s.group = s.command; s.request.a == 0 {
			own, _ := call(unix.SYS_GETPID, 0, 0, 0)
			s.group = int32(own)
		}
		try(unix.SYS_IOCTL, uintptr(s.terminal), unix.TIOCSPGRP, uintptr(unsafe.Pointer(&s.group)))
	}
}

//go:nosplit
//go:norace
func (s *state) startCommand() {
	pid, errno := s.spawn()
	if errno != 0 {
		s.tell(controlLine, forkFailed, 0, int32(errno))
		s.end(false)
	}
	s.command = int32(pid)
	s.tell(controlLine, started, 0, 0)
	if _, errno := s.epilogue.Run(); errno != 0 {
		s.end(true)
	}
	if s.forked {
		s.forgetSupervisor()
	}
}

// spawn holds init until the command's exec, so "started" is true when it is sent.
// A child that borrows init's memory may change this frame, so init only returns from it.
//
//go:nosplit
//go:norace
//go:noinline
func (s *state) spawn() (pid int, errno syscall.Errno) {
	if !s.lends {
		pid, errno = forkexec.Fork(unix.CLONE_VFORK | uintptr(unix.SIGCHLD))
	} else if pid = vfork(); pid < 0 {
		return -1, syscall.Errno(-pid)
	} else if pid > 0 {
		return pid, 0
	}
	if pid == 0 {
		s.run(s.launch, launchFailed)
		forkexec.Exit(1)
	}
	return pid, errno
}

// forgetSupervisor drops every page but those of this state and this stack, so
// that a sandbox neither pins nor holds the memory of the program that made it.
// Code is read from the file again as it is needed.
//
//go:nosplit
//go:norace
func (s *state) forgetSupervisor() {
	var onStack byte
	stack, self := uintptr(unsafe.Pointer(&onStack)), uintptr(unsafe.Pointer(s))
	low, lowEnd, high, highEnd := stack-forkexec.StackInUse, stack+forkexec.StackInUse, self, self+unsafe.Sizeof(*s)
	if high < low {
		low, lowEnd, high, highEnd = high, highEnd, low, lowEnd
	}
	s.forget(0, low)
	s.forget(lowEnd, high)
	s.forget(max(lowEnd, highEnd), s.top)
}

//go:nosplit
//go:norace
func (s *state) forget(from, to uintptr) {
	if from, to = (from+s.pageSize-1)&-s.pageSize, to&-s.pageSize; from < to {
		try(unix.SYS_MADVISE, from, to-from, unix.MADV_DONTNEED)
	}
}

//go:nosplit
//go:norace
func (s *state) signal(number uintptr, to backend.Scope) {
	if s.command == 0 {
		return
	}
	if to == backend.Everyone && s.alone {
		try(unix.SYS_KILL, ^uintptr(0), number, 0)
		return
	}
	if to != backend.OnlyCommand {
		// This fails if the command has moved to another group.
		if _, errno := call(unix.SYS_KILL, uintptr(-s.command), number, 0); errno == 0 {
			return
		}
	}
	try(unix.SYS_KILL, uintptr(s.command), number, 0)
}

//go:nosplit
//go:norace
func (s *state) onChildSignal() {
	try(unix.SYS_READ, uintptr(s.polled[childSignals].Fd), uintptr(unsafe.Pointer(&s.signalInfo)), unsafe.Sizeof(s.signalInfo))
	for {
		pid, errno := call(unix.SYS_WAIT4, ^uintptr(0), uintptr(unsafe.Pointer(&s.status)), unix.WNOHANG|unix.WUNTRACED|unix.WCONTINUED|unix.WALL)
		if errno != 0 || pid == 0 {
			return
		}
		if int32(pid) == s.command {
			s.tell(controlLine, changed, s.status, 0)
			if stoppedOrContinued := s.status&0x7f == 0x7f; !stoppedOrContinued {
				s.onCommandEnd()
			}
		}
	}
}
