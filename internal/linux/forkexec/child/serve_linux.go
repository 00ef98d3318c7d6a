package child

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The linker gives a chain of nosplit functions only 800 bytes of stack. So these
// functions are shallow, and leave their results in self for the loop to act on.

// serve is the child's life. It ends on Exit, when the Main command ends, or when
// the request socket closes. The last is how the child learns that its parent has
// died. PR_SET_PDEATHSIG would not do: it fires when the parent's thread ends.
//
// With once set it handles what poll has found and returns, but never in a fork that it has made.
//
//go:nosplit
//go:norace
func serve(once bool) {
	for self.ending == 0 {
		if !once {
			poll()
		}
		if self.polled[1].Revents != 0 {
			reap()
		}
		if self.mainEnded {
			self.mainEnded = false
			killDescendants()
		}
		if self.polled[0].Revents != 0 && self.ending == 0 {
			receiveRequest()
			handleRequest()
		}
		if self.request.Op == KillDescendants {
			self.request.Op = 0
			killDescendants()
			reply(NoCall, 0)
		}
		if self.toRun {
			finishRun(self.program.run())
		}
		once = once && !self.isSpawned
		if once && self.ending == 0 {
			return
		}
	}
	killDescendants()
	emptyNamespace()
	if self.ending == orphaned && self.whenOrphaned.address != 0 {
		_, _ = self.whenOrphaned.run() // no one is left to tell
	}
	for {
		try(unix.SYS_EXIT_GROUP, 0, 0, 0)
	}
}

// Serve is serve for a process that has a Go runtime, as the init under bubblewrap
// does. childSignals must become readable after each SIGCHLD. It does not return.
func Serve(requests, events, childSignals int) {
	adopt(requests, events)
	self.kept[ChildSignals] = int32(childSignals)
	for {
		preparePoll()
		_, err := unix.Poll(self.polled[:], -1)
		if err != nil && err != unix.EINTR {
			self.ending = exiting
		}
		serve(true)
	}
}

//go:nosplit
//go:norace
func preparePoll() {
	self.polled[0] = unix.PollFd{Fd: self.kept[Requests], Events: unix.POLLIN}
	self.polled[1] = unix.PollFd{Fd: self.kept[ChildSignals], Events: unix.POLLIN}
	if self.reapingPaused {
		self.polled[1].Fd = -1
	}
}

//go:nosplit
//go:norace
func poll() {
	preparePoll()
	_, errno := call(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&self.polled)), uintptr(len(self.polled)), 0)
	if errno != 0 && errno != unix.EINTR {
		self.ending = exiting
	}
}

//go:nosplit
//go:norace
func handleRequest() {
	if self.ending != 0 {
		return
	}
	switch self.request.Op {
	case Run:
		self.toRun = self.lost == 0
		if !self.toRun {
			finishRun(NoCall, self.lost)
		}
	case Spawn:
		spawn()
	case RunWhenOrphaned:
		self.whenOrphaned = self.program
	case Signal:
		signalCommand()
	case SetForeground:
		setForeground()
	case PauseReaping:
		self.reapingPaused = true
		reply(NoCall, 0)
	case ResumeReaping:
		self.reapingPaused = false
	case Exit:
		self.ending = exiting
	}
}

//go:nosplit
//go:norace
func finishRun(failed int32, errno syscall.Errno) {
	self.toRun = false
	self.program.release()
	reply(failed, errno)
	if errno != 0 && self.request.Flags&ExitOnFailure != 0 {
		self.ending = orphaned // the parent may have died, and that be the cause
	}
	if errno == 0 && self.request.Flags&ConfinesSignals != 0 {
		self.signalsConfined = true
	}
}

//go:nosplit
//go:norace
func reply(failed int32, errno syscall.Errno) {
	self.reply = Reply{Call: failed, Errno: int32(errno)}
	try(unix.SYS_WRITE, uintptr(self.kept[Requests]), uintptr(unsafe.Pointer(&self.reply)), unsafe.Sizeof(self.reply))
}

// receiveRequest reads a request, its descriptors and its program.
//
//go:nosplit
//go:norace
func receiveRequest() {
	receive(uintptr(unsafe.Pointer(&self.request)), unsafe.Sizeof(self.request), unsafe.Sizeof(self.rights))
	self.passed = 0
	if self.message.controlSize > 0 {
		self.passed = (uint32(self.rights.Len) - unix.SizeofCmsghdr) / 4
	}
	self.lost = 0
	if self.message.flags&unix.MSG_CTRUNC != 0 {
		self.lost = unix.EMFILE
	}

	size := uintptr(self.request.Size)
	if size == 0 || self.ending != 0 {
		return
	}
	address, _, errno := syscall.RawSyscall6(unix.SYS_MMAP, 0, size, unix.PROT_READ|unix.PROT_WRITE,
		unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_POPULATE, ^uintptr(0), 0)
	if errno != 0 {
		self.ending = exiting
	}
	self.program = program{address, size}
	for received := uintptr(0); received < size && self.ending == 0; {
		received += receive(address+received, size-received, 0)
	}
}

// receive reads one message from the parent, and returns its size.
//
//go:nosplit
//go:norace
func receive(address, size, rightsSize uintptr) uintptr {
	for {
		self.vector.base = address
		self.vector.size = size
		self.message.vector = uintptr(unsafe.Pointer(&self.vector))
		self.message.vectorSize = 1
		self.message.control = uintptr(unsafe.Pointer(&self.rights))
		self.message.controlSize = rightsSize
		n, errno := call(unix.SYS_RECVMSG, uintptr(self.kept[Requests]), uintptr(unsafe.Pointer(&self.message)), unix.MSG_CMSG_CLOEXEC)
		// ECONNRESET says that the parent died with replies unread. Its last requests follow.
		if errno == unix.EINTR || errno == unix.ECONNRESET {
			continue
		}
		if errno != 0 || n == 0 {
			self.ending = orphaned
			return 0
		}
		return n
	}
}
