package linux

import (
	"syscall"

	"golang.org/x/sys/unix"

	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
	"github.com/carrel-sandbox/carrel/internal/linux/forkexec/child"
)

// This file has the steps for signals, sessions and terminals.

// The values of the kernel's struct sigaction for SIG_DFL and SIG_IGN.
var defaultAction, ignoreAction = [4]uint64{0}, [4]uint64{1}

func (b *builder) setAction(signal syscall.Signal, action [4]uint64) {
	b.Add(unix.SYS_RT_SIGACTION, sys.Int(signal), sys.Ptr(action), sys.Int(0), sys.Int(child.SigsetSize))
}

// resetSignalHandlers takes Go's handlers away. The kernel drops a signal from inside to a pid 1 that has no handler.
func (b *builder) resetSignalHandlers() {
	const lastSignal = 64
	b.To("reset the signal handlers", "")
	for signal := syscall.Signal(1); signal <= lastSignal; signal++ {
		// Under bubblewrap init has a Go runtime, through which it hears of SIGCHLD.
		needsHandler := signal == unix.SIGCHLD && b.Isolation == Bubblewrap
		if signal != unix.SIGKILL && signal != unix.SIGSTOP && !needsHandler {
			b.setAction(signal, defaultAction)
		}
	}
}

// openChildSignals gives a process whose signals are all blocked a descriptor for SIGCHLD.
func (b *builder) openChildSignals() {
	b.To("wait for children", "")
	mask := sys.Ptr(uint64(1) << (unix.SIGCHLD - 1))
	flags := sys.Int(unix.SFD_CLOEXEC | unix.SFD_NONBLOCK)
	b.Add(unix.SYS_SIGNALFD4, sys.Int(-1), mask, sys.Int(child.SigsetSize), flags).Into(sys.ChildSignals)
}

func (b *builder) keepEventSocket() {
	b.To("report to the supervisor", "")
	b.duplicate(b.Pass("events", b.eventSocket), 0).Into(sys.Events)
}

// duplicate copies a descriptor to the first free number from lowest up.
func (b *builder) duplicate(fd sys.FD, lowest int) sys.Call {
	return b.Add(unix.SYS_FCNTL, fd, sys.Int(unix.F_DUPFD_CLOEXEC), sys.Int(lowest))
}

// startSession leaves the caller's terminal behind, on which a command could read what the user types.
// For a later command, it also leaves that of the main command.
func (b *builder) startSession() {
	b.To("start a session", "")
	b.Add(unix.SYS_SETSID)
}

// openTerminal makes a new terminal the session's, and sends the supervisor its master.
func (b *builder) openTerminal() {
	const flags = unix.O_RDWR | unix.O_NOCTTY
	b.To("open a terminal", "")
	b.Close(sys.Terminal) // a fork of init has the main command's
	b.terminalMaster = b.open("/dev/ptmx", flags|unix.O_NONBLOCK).Returns("master")
	b.Add(unix.SYS_IOCTL, b.terminalMaster, sys.Int(unix.TIOCSPTLCK), sys.Ptr(int32(0)))
	// By the master and not by its path, which another process inside could replace.
	b.Add(unix.SYS_IOCTL, b.terminalMaster, sys.Int(unix.TIOCGPTPEER), sys.Int(flags|unix.O_CLOEXEC)).Into(sys.Terminal)
	b.Add(unix.SYS_IOCTL, sys.Terminal, sys.Int(unix.TIOCSCTTY), sys.Int(0))
	b.Send(b.terminalMaster)
}

// startProcessGroup makes the command lead a group but not the session. The kernel would
// not let Ctrl-Z stop a session leader, and its exit would hang up what it left in the background.
func (b *builder) startProcessGroup() {
	b.To("start a process group", "")
	b.Add(unix.SYS_SETPGID, sys.Int(0), sys.Int(0))
}

func (b *builder) takeForeground() {
	b.To("take the terminal's foreground", "")
	b.Add(unix.SYS_GETPID).Into(sys.Pid)
	b.Add(unix.SYS_IOCTL, sys.Terminal, sys.Int(unix.TIOCSPGRP), sys.Ptr(int32(0), sys.Field{Value: sys.Pid}))
}
