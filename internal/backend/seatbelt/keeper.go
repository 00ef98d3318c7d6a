package seatbelt

import (
	"encoding/binary"
	"errors"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/private"
)

// The keeper is carrel executed again, outside the profile, in the place that
// init has on Linux: it leads the session, and ends the job if the supervisor dies.
// It reads orders on stdin, and writes wait statuses on stdout.

const (
	keeperName     = "carrel-keeper"
	variablePrefix = "CARREL_INSIDE_"

	// The command's files follow the terminal.
	terminalFD = 3
)

// order is a signal to send or, with none, who is to have the terminal.
type order struct {
	Signal     int32
	Scope      backend.Scope
	Foreground bool
}

func init() {
	if len(os.Args) <= 5 || os.Args[0] != keeperName {
		return
	}
	// startKeeper writes these.
	scratch := private.Folder(os.Args[1])
	isMain := os.Args[2] == "true"
	foreground := os.Args[3] == "true"
	numbers := strings.Split(os.Args[4], ",")
	keep(scratch, isMain, foreground, numbers, os.Args[5:])
	os.Exit(0)
}

// keep runs the command in args to its end. numbers are the descriptors that the command's files are to have.
func keep(folder private.Folder, isMain, foreground bool, numbers, args []string) {
	report := func(word int32) { _ = binary.Write(os.Stdout, binary.NativeEndian, word) }
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE, unix.SIGHUP, unix.SIGINT, unix.SIGQUIT)
	command, err := startCommand(foreground, numbers, args)
	errno, _ := errors.AsType[syscall.Errno](err)
	report(int32(errno))
	if err != nil {
		return
	}
	signal.Ignore(unix.SIGTTOU) // to take the terminal back from the background
	var orphaned atomic.Bool
	go func() {
		obey(command)
		orphaned.Store(true)
		_ = unix.Kill(-command, unix.SIGKILL)
	}()
	for {
		var status syscall.WaitStatus
		_, err := syscall.Wait4(command, &status, syscall.WUNTRACED, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			status = syscall.WaitStatus(unix.SIGKILL)
		}
		report(int32(status))
		if status.Exited() || status.Signaled() {
			break
		}
	}
	if isMain {
		_ = unix.Kill(-command, unix.SIGKILL)
	} else {
		awaitGroup(command)
	}
	if orphaned.Load() {
		_ = folder.Remove() // no one is left to tell
	}
}

// awaitGroup stays for what a later command has left in the background, to end it with the sandbox.
func awaitGroup(group int) {
	_ = unix.IoctlSetPointerInt(terminalFD, unix.TIOCSPGRP, os.Getpid())
	unix.Close(terminalFD)
	for pause := time.Millisecond; unix.Kill(-group, 0) == nil; pause = min(2*pause, 250*time.Millisecond) {
		time.Sleep(pause)
	}
}

func startCommand(foreground bool, numbers, args []string) (int, error) {
	// Whatever the supervisor's caller left open has come this far too.
	open, err := fsutil.OpenDescriptors()
	if err != nil {
		return 0, err
	}
	for _, fd := range open {
		unix.CloseOnExec(fd)
	}
	attributes := &syscall.ProcAttr{Sys: &syscall.SysProcAttr{Setpgid: true, Foreground: foreground, Ctty: terminalFD}}
	for i, digits := range numbers {
		number, _ := strconv.Atoi(digits)
		for len(attributes.Files) <= number {
			attributes.Files = append(attributes.Files, ^uintptr(0))
		}
		attributes.Files[number] = uintptr(terminalFD + 1 + i)
		defer unix.Close(terminalFD + 1 + i)
	}
	for _, variable := range os.Environ() {
		if variable, ok := strings.CutPrefix(variable, variablePrefix); ok {
			attributes.Env = append(attributes.Env, variable)
		}
	}
	return syscall.ForkExec(args[0], args, attributes)
}

// obey returns when the supervisor is gone.
func obey(command int) {
	for o := (order{}); binary.Read(os.Stdin, binary.NativeEndian, &o) == nil; {
		switch {
		case o.Signal == 0 && o.Foreground:
			_ = unix.IoctlSetPointerInt(terminalFD, unix.TIOCSPGRP, command)
		case o.Signal == 0:
			_ = unix.IoctlSetPointerInt(terminalFD, unix.TIOCSPGRP, os.Getpid())
		case o.Scope == backend.OnlyCommand || unix.Kill(-command, syscall.Signal(o.Signal)) != nil:
			_ = unix.Kill(command, syscall.Signal(o.Signal))
		}
	}
}
