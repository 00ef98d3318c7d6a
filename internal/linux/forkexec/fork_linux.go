package forkexec

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/forkexec/child"
)

// Fork starts a child, and returns its pid and the connection to it. events is
// the child's end of the socket for its events, or -1.
func Fork(options child.Options, events int) (int, *Conn, error) {
	socket, requests, err := NewSocket()
	if err != nil {
		return 0, nil, err
	}
	var pid int
	var errno syscall.Errno
	if !child.OmitMemory && isLarge() && canExecuteSelf() {
		pid, errno, err = forkFromHelper(options, socket, requests, events)
	} else {
		pid, errno = child.Fork(options, requests, events)
		unix.Close(requests)
	}
	if errno != 0 {
		err = &Error{Trap: unix.SYS_CLONE, Errno: errno}
	}
	if err != nil {
		socket.Close()
		return 0, nil, err
	}
	return pid, NewConn(socket), nil
}

// isLarge reports whether a fork of this process would take longer than an exec.
func isLarge() bool {
	const threshold = 40 << 20
	fd, err := unix.Open("/proc/self/statm", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var text [128]byte
	_, _ = unix.Read(fd, text[:])
	_, rest, _ := strings.Cut(string(text[:]), " ")
	resident, _, _ := strings.Cut(rest, " ")
	pages, _ := strconv.Atoi(resident)
	return pages*os.Getpagesize() > threshold
}

// canExecuteSelf is false where /proc/self/exe would not act as the helper: if
// this code is a library in some other program, or the program is setuid.
var canExecuteSelf = sync.OnceValue(func() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && !child.IsPrivilegedExec() && slices.ContainsFunc(info.Settings, func(s debug.BuildSetting) bool {
		return s.Key == "-buildmode" && (s.Value == "exe" || s.Value == "pie")
	})
})

// forkFromHelper is explained in package child. It closes requests.
func forkFromHelper(options child.Options, socket Socket, requests, events int) (int, syscall.Errno, error) {
	const none = ^uintptr(0)
	// The helper's runtime opens /dev/null for each standard descriptor that is closed, so it needs none of this process's.
	files := []uintptr{none, none, none, child.HelperRequests: uintptr(requests), child.HelperEvents: uintptr(events)}
	helper, err := syscall.ForkExec("/proc/self/exe", []string{"carrel-fork"}, &syscall.ProcAttr{
		Env: options.HelperEnvironment(), Files: files,
		// In a process group of its own, which the user's Ctrl-C does not reach.
		Sys: &syscall.SysProcAttr{Setpgid: true},
	})
	unix.Close(requests)
	if err != nil {
		return 0, 0, fmt.Errorf("cannot execute this program again, to start a sandbox: %w", err)
	}
	defer Reap(helper, nil)
	var forked child.Forked
	if _, _, err := socket.receive(bytesOf(&forked)); err != nil {
		return 0, 0, fmt.Errorf("this program, executed again to start a sandbox, gave no answer: %w", err)
	}
	return int(forked.Pid), syscall.Errno(forked.Errno), nil
}

// Reap waits for a child of this process to end.
func Reap(pid int, usage *syscall.Rusage) (status syscall.WaitStatus) {
	for {
		// ECHILD means that the host program has reaped it already.
		if _, err := syscall.Wait4(pid, &status, unix.WALL, usage); !errors.Is(err, unix.EINTR) {
			return status
		}
	}
}

// RunInChild runs the list in a process of its own, and returns the errno that stopped it.
func (l *List) RunInChild() error {
	err := l.RunExplained()
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.Errno
	}
	return err
}

// RunExplained is RunInChild, but its error is an *Error, which says what the call was for.
func (l *List) RunExplained() error {
	pid, conn, err := Fork(child.Options{}, -1)
	if err != nil {
		return err
	}
	_, err = conn.Run(l)
	// Closing the socket is not enough: another fork of this process may hold a copy of it for a moment.
	_ = conn.Tell(child.Request{Op: child.Exit}, nil)
	conn.Close()
	Reap(pid, nil)
	return err
}

// ReceiveEvent waits for the next change of one of a child's commands.
func (s Socket) ReceiveEvent() (event child.Event, err error) {
	_, err = s.Read(bytesOf(&event))
	return event, err
}
