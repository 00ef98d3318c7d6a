package child

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// spawn forks the process of a command, which goes on to run the program.
//
// It does not use vfork. A process that is in the sandbox already could stop the
// new one before its exec, and init would wait for ever.
//
//go:nosplit
//go:norace
func spawn() {
	pid, errno := -1, self.lost
	if errno == 0 {
		pid, errno = clone(uintptr(unix.SIGCHLD))
	}
	if pid == 0 {
		forgetParent()
		self.toRun = true
		return
	}
	if errno == 0 {
		self.commands[self.request.Command] = int32(pid)
		self.commandsEnd = max(self.commandsEnd, self.request.Command+1)
		if self.request.Flags&Main != 0 {
			self.mainPid = int32(pid)
		}
	}
	self.program.release()
	reply(NoCall, errno)
}

// forgetParent makes a new fork answer on its own socket, and take over none of init's duties.
//
//go:nosplit
//go:norace
func forgetParent() {
	closeIfOpen(&self.kept[Requests])
	closeIfOpen(&self.kept[Events])
	closeIfOpen(&self.kept[ChildSignals])
	closeIfOpen(&self.kept[ChildList])
	self.kept[Requests] = self.rights.fds[0]
	self.rights.fds[0] = -1
	for i := range self.commandsEnd {
		self.commands[i] = 0
	}
	self.isSpawned = true
	self.mainPid = 0
	self.signalsConfined = false
	self.reapingPaused = false
	self.whenOrphaned = program{}
	self.request.Flags = ExitOnFailure
}

// requestedPid returns the pid of the request's command, or 0 if it is not running.
//
//go:nosplit
//go:norace
func requestedPid() int32 {
	if self.request.Command == NoCommand {
		return 0
	}
	return self.commands[self.request.Command]
}

//go:nosplit
//go:norace
func signalCommand() {
	signal := uintptr(self.request.Signal)
	if self.request.Flags&ToAll != 0 && self.signalsConfined {
		try(unix.SYS_KILL, ^uintptr(0), signal, 0)
		return
	}
	pid := requestedPid()
	if pid == 0 {
		return
	}
	if self.request.Flags&(ToGroup|ToAll) != 0 {
		// This fails if the command has moved to another group.
		_, errno := call(unix.SYS_KILL, uintptr(-pid), signal, 0)
		if errno == 0 {
			return
		}
	}
	try(unix.SYS_KILL, uintptr(pid), signal, 0)
}

//go:nosplit
//go:norace
func setForeground() {
	self.number = requestedPid()
	if self.request.Command == NoCommand {
		own, _ := call(unix.SYS_GETPID, 0, 0, 0)
		self.number = int32(own)
	}
	try(unix.SYS_IOCTL, uintptr(self.kept[Terminal]), unix.TIOCSPGRP, uintptr(unsafe.Pointer(&self.number)))
}

// reap collects the children that have changed state, and tells the parent of those that are commands.
//
//go:nosplit
//go:norace
func reap() {
	try(unix.SYS_READ, uintptr(self.kept[ChildSignals]), uintptr(unsafe.Pointer(&self.buffer)), unsafe.Sizeof(self.buffer))
	// A flood of orphans must not keep init from its requests, so it pauses after a batch and signals itself.
	const batch = 256
	for range batch {
		const anyChange = unix.WNOHANG | unix.WUNTRACED | unix.WCONTINUED | unix.WALL
		pid, errno := call(unix.SYS_WAIT4, ^uintptr(0), uintptr(unsafe.Pointer(&self.number)), anyChange)
		if errno != 0 || pid == 0 {
			return
		}
		ended := report(int32(pid))
		if ended && int32(pid) == self.mainPid {
			endWithMain()
			return
		}
	}
	own, _ := call(unix.SYS_GETPID, 0, 0, 0)
	try(unix.SYS_KILL, own, uintptr(unix.SIGCHLD), 0)
}

// report sends the wait status in self.number to the parent, if pid is a command's.
//
//go:nosplit
//go:norace
func report(pid int32) (ended bool) {
	const stoppedOrContinued = 0x7f
	ended = self.number&stoppedOrContinued != stoppedOrContinued
	for i := range self.commands {
		if int32(i) == self.commandsEnd {
			break
		}
		if self.commands[i] != pid {
			continue
		}
		if ended {
			self.commands[i] = 0
		}
		self.event = Event{Command: int32(i), WaitStatus: self.number}
		try(unix.SYS_WRITE, uintptr(self.kept[Events]), uintptr(unsafe.Pointer(&self.event)), unsafe.Sizeof(self.event))
	}
	return ended
}
