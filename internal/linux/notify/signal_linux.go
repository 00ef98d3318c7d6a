package notify

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// ErrRestart is the kernel's ERESTARTSYS. The caller handles its signal, and then the call starts
// again or fails with EINTR, as SA_RESTART says. Without a signal, the caller would see this number.
const ErrRestart = unix.Errno(512)

// Status is the text of a thread's status file in /proc.
type Status string

// StatusOf is empty if the thread is gone.
func StatusOf(thread int) Status {
	text, _ := os.ReadFile("/proc/" + strconv.Itoa(thread) + "/status")
	return Status(text)
}

// Number returns a numeric field, or 0 if there is none.
func (s Status) Number(field string, base int) uint64 {
	// The thread's name comes first, with its newlines escaped.
	_, rest, _ := strings.Cut(string(s), "\n"+field+":\t")
	digits, _, _ := strings.Cut(rest, "\n")
	number, _ := strconv.ParseUint(digits, base, 64)
	return number
}

// Interruption returns the error with which a signal would have ended the call by now, or nil.
// Once a call is received only SIGKILL wakes its thread, so a handler that waits must ask from time to time.
func (c *Call) Interruption() error {
	status := StatusOf(c.Thread())
	if err := c.CheckWaiting(); err != nil {
		return err
	}
	blocked := status.Number("SigBlk", 16)
	forThread := status.Number("SigPnd", 16) &^ blocked
	forProcess := status.Number("ShdPnd", 16) &^ blocked
	leader := int(status.Number("Tgid", 10))
	switch {
	case forThread != 0, forProcess != 0 && status.Number("Threads", 10) == 1:
		return ErrRestart
	// The kernel may have chosen another thread for this signal.
	case forProcess != 0 && (leader == c.Thread() || forProcess&StatusOf(leader).Number("SigBlk", 16) != 0):
		return unix.EINTR
	// A process has stopped only when all of its threads have.
	case leader != c.Thread() && strings.Contains(string(StatusOf(leader)), "\nState:\tT"):
		return ErrRestart
	}
	return nil
}
