package bwrap

import (
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/forkexec/child"
)

// initArgument tells carrel, or a program that embeds it, that bubblewrap has executed it as pid 1.
const initArgument = "carrel-init"

// A package's init runs on the main thread, which is locked, and needs no hook in main.
func init() {
	if len(os.Args) != 2 || os.Args[1] != initArgument || os.Getpid() != 1 {
		return
	}
	fmt.Fprintln(os.Stderr, becomeInit())
	os.Exit(1)
}

// becomeInit does what a fork does for itself on the native backend. It returns only on failure.
func becomeInit() error {
	if err := closeInherited(); err != nil {
		return err
	}
	for _, word := range os.Args {
		clear(unsafe.Slice(unsafe.StringData(word), len(word))) // these are the bytes of /proc/1/cmdline
	}
	childSignals, err := relayChildSignals()
	if err != nil {
		return err
	}
	child.Serve(requestsFD, eventsFD, childSignals)
	return nil
}

// closeInherited closes what bubblewrap has left open, such as the host's folders that
// it mounted. Through /proc/self/fd, a working directory could lead into one of those.
func closeInherited() error {
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
		switch {
		case err != nil, flags&unix.FD_CLOEXEC != 0: // the runtime's own
		case fd <= eventsFD:
			unix.CloseOnExec(fd)
		default:
			unix.Close(fd)
		}
	}
	return nil
}

// relayChildSignals takes the place of a signalfd, from which the runtime's other threads would take the signals.
func relayChildSignals() (int, error) {
	events, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return -1, err
	}
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, unix.SIGCHLD)
	go func() {
		for range caught {
			_, _ = unix.Write(events, []byte{1, 7: 0})
		}
	}()
	return events, nil
}
