package child

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// endWithMain ends the sandbox's other processes. An init that has cleaning up
// to do stays until it is told to exit, in case the supervisor is dying too.
//
//go:nosplit
//go:norace
func endWithMain() {
	if self.whenOrphaned.address == 0 {
		self.ending = exiting
	}
	self.mainPid = 0
	self.mainEnded = true
}

// killDescendants does for an init without a pid namespace what the kernel would. That init is a child subreaper.
// It kills its children until it has none. Each death makes that child's children its own.
//
//go:nosplit
//go:norace
func killDescendants() {
	for self.kept[ChildList] >= 0 {
		if self.signalsConfined {
			try(unix.SYS_KILL, ^uintptr(0), uintptr(unix.SIGKILL), 0)
		}
		flags := uintptr(unix.WALL)
		if killed := killChildren(); !killed {
			flags |= unix.WNOHANG // the list can miss a child that is being adopted
		}
		pid, errno := call(unix.SYS_WAIT4, ^uintptr(0), uintptr(unsafe.Pointer(&self.number)), flags)
		if errno == unix.ECHILD {
			return
		}
		if errno == 0 && pid != 0 {
			report(int32(pid))
		}
	}
}

// emptyNamespace kills and reaps what is left in the pid namespace. The kernel would do that at
// init's exit, but without adding what those processes have used to init's own account.
//
//go:nosplit
//go:norace
func emptyNamespace() {
	if !self.signalsConfined || self.kept[ChildList] >= 0 {
		return
	}
	_, errno := call(unix.SYS_WAIT4, ^uintptr(0), 0, unix.WALL|unix.WNOHANG)
	if errno == unix.ECHILD {
		return
	}
	try(unix.SYS_KILL, ^uintptr(0), uintptr(unix.SIGKILL), 0)
	closeIfOpen(&self.kept[Events]) // this tells the parent that nothing runs any more
	for errno == 0 || errno == unix.EINTR {
		_, errno = call(unix.SYS_WAIT4, ^uintptr(0), 0, unix.WALL)
	}
}

// killChildren kills those at the start of ChildList, which is a list of pids with a space after each.
//
//go:nosplit
//go:norace
func killChildren() (killed bool) {
	list := uintptr(self.kept[ChildList])
	try(unix.SYS_LSEEK, list, 0, 0)
	size, errno := call(unix.SYS_READ, list, uintptr(unsafe.Pointer(&self.buffer)), unsafe.Sizeof(self.buffer))
	if errno != 0 {
		return false
	}
	pid := uintptr(0)
	for i := range min(size, uintptr(len(self.buffer))) {
		if digit := self.buffer[i]; digit != ' ' {
			pid = 10*pid + uintptr(digit-'0')
		} else if pid != 0 {
			try(unix.SYS_KILL, pid, uintptr(unix.SIGKILL), 0)
			pid = 0
			killed = true
		}
	}
	return killed
}
