package main

import (
	"fmt"
	"net"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// takers each take one more of something, and keep it while the probe runs.
var takers = map[string]func(number int) error{
	"inotify": func(int) error {
		_, err := unix.InotifyInit1(0)
		return err
	},
	// Each timer holds a place in the queue of signals.
	"signals": func(int) error {
		var timer int32
		_, _, errno := unix.Syscall(unix.SYS_TIMER_CREATE, unix.CLOCK_MONOTONIC, 0, uintptr(unsafe.Pointer(&timer)))
		if errno != 0 {
			return errno
		}
		return nil
	},
	"namespaces": func(int) error {
		attributes := &syscall.ProcAttr{Sys: &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER}}
		_, err := syscall.ForkExec("/bin/sleep", []string{"sleep", "600"}, attributes)
		return err
	},
	"names": func(number int) error {
		_, err := net.ResolveIPAddr("ip4", fmt.Sprint("n", number, ".many.test."))
		return err
	},
}

func init() {
	// hoard takes up to so many, and says how many it got.
	verbs["hoard"] = func(a []string) (string, error) {
		taken := 0
		for taken < number(a[1]) && takers[a[0]](taken) == nil {
			taken++
		}
		return strconv.Itoa(taken), nil
	}
	// hangup closes the connections that flood has opened.
	verbs["hangup"] = act(func([]string) error {
		for _, conn := range held {
			conn.Close()
		}
		held = nil
		return nil
	})
}
