// Package tty relays between the user's terminal and a sandbox's private one.
//
// The command never holds the user's terminal. If it did, it could take the
// foreground and read what is typed to other programs. Output is relayed as it
// is, escape sequences and all.
package tty

import (
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
)

// Terminal is the user's terminal.
type Terminal struct {
	input, output *os.File
	// exclusive means that stdin and stdout are both this terminal. Otherwise the
	// command may be in a pipeline whose other end, a pager say, wants the keys.
	exclusive bool

	private *os.File
	// handOver tells the sandbox whether the command has the foreground.
	handOver func(bool)
	relay    *fsutil.Copy
	closed   chan struct{}

	mutex sync.Mutex
	// wanted is set once the command should get the keys.
	wanted    bool
	suspended bool
	// saved has the user's own modes while the command gets the keys, and is nil otherwise.
	saved *unix.Termios
	// rawOutput is set if the private terminal does the output processing.
	rawOutput bool
	// typed is the signal of the last signal key, such as Ctrl-C.
	typed syscall.Signal
}

// New takes over two descriptors of one terminal.
func New(input, output *os.File, exclusive bool) *Terminal {
	t := &Terminal{input: input, output: output, exclusive: exclusive, wanted: exclusive, closed: make(chan struct{})}
	t.rawOutput = exclusive && t.InForeground()
	return t
}

// StartsInForeground reports whether the command gets the keys from the start.
// Otherwise it gets them when it asks, as under sudo.
func (t *Terminal) StartsInForeground() bool { return t.rawOutput }

// InForeground reports whether this process may read the terminal.
func (t *Terminal) InForeground() bool {
	group, err := foregroundGroup(int(t.input.Fd()))
	// A terminal that is not the controlling one has no job control.
	return err != nil || group == unix.Getpgrp()
}

// Attach takes over the master of the private terminal, and starts to relay.
func (t *Terminal) Attach(private *os.File, handOver func(bool)) error {
	t.private = private
	t.handOver = handOver
	// If the user's terminal hangs up, this closes the master, which hangs up the private one.
	t.relay = fsutil.StartCopy(t.output, private)
	modes, err := unix.IoctlGetTermios(int(t.input.Fd()), getModes)
	if err != nil {
		return err
	}
	if !t.rawOutput {
		// The shell's line editor or a pager may have the terminal, in modes of its own.
		if modes, err = t.privateModes(); err != nil {
			return err
		}
		modes.Oflag &^= unix.OPOST
	}
	if err := fsutil.WithFD(t.private, func(fd int) error { return unix.IoctlSetTermios(fd, setModes, modes) }); err != nil {
		return err
	}
	t.Resume()
	go t.relayInput()
	return nil
}

func (t *Terminal) privateModes() (modes *unix.Termios, err error) {
	err = fsutil.WithFD(t.private, func(fd int) error {
		modes, err = unix.IoctlGetTermios(fd, getModes)
		return err
	})
	return modes, err
}

// Resize copies the window's size, which makes the kernel send SIGWINCH inside.
func (t *Terminal) Resize() {
	if size, err := unix.IoctlGetWinsize(int(t.input.Fd()), unix.TIOCGWINSZ); err == nil {
		_ = fsutil.WithFD(t.private, func(fd int) error { return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, size) })
	}
}

// Want notes that the command asks for the keys, and reports whether it newly has them.
func (t *Terminal) Want() bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.wanted = true
	return t.take()
}

// Suspend gives the terminal back as it was, before this process stops.
func (t *Terminal) Suspend() {
	time.Sleep(50 * time.Millisecond) // for the stopping job's last words
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.suspended = true
	t.release()
}

// Resume takes the terminal if this process is in the foreground and the command wants it.
func (t *Terminal) Resume() {
	t.Resize()
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.suspended = false
	t.take()
}

// Typed reports whether the last signal key that the user pressed was signal's.
func (t *Terminal) Typed(signal syscall.Signal) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	typed := t.typed
	t.typed = 0
	return typed == signal
}

// Finish relays the output so far and restores the terminal. It returns the
// master if some process still has the private terminal open.
func (t *Terminal) Finish() (stillOpen *os.File) {
	if t.relay != nil {
		stillOpen, _ = t.relay.Finish() // the only error is that the user has hung up
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.suspended = true
	t.release()
	close(t.closed)
	t.input.Close()
	t.output.Close()
	return stillOpen
}
