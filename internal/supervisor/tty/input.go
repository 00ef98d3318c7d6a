package tty

import (
	"bytes"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
)

// patience is how often the terminal is looked at while the command does not have it.
const patience = 100 * time.Millisecond

// take makes the terminal raw, so that the private one does all the line
// editing, echo and signal keys. The mutex is held.
func (t *Terminal) take() bool {
	if !t.wanted || t.suspended || !t.InForeground() {
		return false
	}
	fd := int(t.input.Fd())
	if t.saved == nil {
		modes, err := unix.IoctlGetTermios(fd, getModes)
		if err != nil {
			return false
		}
		t.saved = modes
		t.passTypedLines()
	}
	raw := *t.saved
	raw.Iflag &^= unix.IGNBRK | unix.BRKINT | unix.PARMRK | unix.ISTRIP | unix.INLCR | unix.IGNCR | unix.ICRNL | unix.IXON
	raw.Lflag &^= unix.ECHO | unix.ECHONL | unix.ICANON | unix.ISIG | unix.IEXTEN
	raw.Cc[unix.VMIN], raw.Cc[unix.VTIME] = 1, 0
	if t.rawOutput {
		raw.Oflag &^= unix.OPOST
	}
	if unix.IoctlSetTermios(fd, setModes, &raw) != nil {
		return false
	}
	t.handOver(true)
	return true
}

// passTypedLines passes on what was typed ahead. In raw mode, a waiting Ctrl-D
// would be read as a NUL.
func (t *Terminal) passTypedLines() {
	_ = t.private.SetWriteDeadline(time.Now().Add(patience))
	defer func() { _ = t.private.SetWriteDeadline(time.Time{}) }()
	const maxLines = 256
	line := make([]byte, 4096)
	for i := 0; i < maxLines && t.saved.Lflag&unix.ICANON != 0 && t.readable(0); i++ {
		n, err := unix.Read(int(t.input.Fd()), line)
		if err != nil {
			return
		}
		typed := line[:n]
		if !bytes.HasSuffix(typed, []byte("\n")) {
			typed = append(typed, t.saved.Cc[unix.VEOF])
		}
		if _, err := t.private.Write(typed); err != nil {
			return
		}
	}
}

// release leaves the modes alone if another job has the terminal by now. The mutex is held.
func (t *Terminal) release() {
	if t.saved == nil {
		return
	}
	if t.InForeground() {
		_ = unix.IoctlSetTermios(int(t.input.Fd()), setModes, t.saved)
	}
	t.saved = nil
	t.handOver(false)
}

func (t *Terminal) readable(wait time.Duration) bool {
	ready := false
	_ = fsutil.WithFD(t.input, func(fd int) error { // a closed file is not ready
		ready = waitReadable(fd, wait)
		return nil
	})
	return ready
}

// relayInput passes keys to the private terminal while the command has the user's, until either is closed.
func (t *Terminal) relayInput() {
	keys := make([]byte, 4096)
	for unread := 0; ; {
		readable := t.readable(patience)
		t.mutex.Lock()
		// A command that only polls its input never gets SIGTTIN, and so cannot ask for the keys.
		// It gets them once a typed line has stayed unread for three rounds.
		if readable && t.saved == nil && !t.suspended && t.InForeground() && t.readsLines() {
			unread++
		} else {
			unread = 0
		}
		if unread > 2 {
			t.wanted = true
		}
		if t.saved == nil {
			t.take()
			readable = false
		}
		var n int
		var err error
		held := t.saved != nil && t.InForeground()
		if held && readable {
			n, err = t.readKeys(keys)
		}
		t.mutex.Unlock()
		if err == nil && n > 0 {
			_, err = t.private.Write(keys[:n])
		}
		if err != nil {
			t.private.Close()
			return
		}
		if !held && !t.pause() {
			return
		}
	}
}

// pause reports false once the terminal is closed.
func (t *Terminal) pause() bool {
	select {
	case <-t.closed:
		return false
	case <-time.After(patience):
		return true
	}
}

func (t *Terminal) readsLines() bool {
	modes, err := unix.IoctlGetTermios(int(t.input.Fd()), getModes)
	return err == nil && modes.Lflag&unix.ICANON != 0
}

// readKeys notes any key that the private terminal will turn into a signal. The mutex is held.
func (t *Terminal) readKeys(keys []byte) (int, error) {
	if !t.readable(0) {
		return 0, nil // some other process was quicker
	}
	n, err := t.input.Read(keys)
	modes, modesErr := t.privateModes()
	if modesErr != nil || modes.Lflag&unix.ISIG == 0 {
		return n, err
	}
	// The user's keys count, not the command's: it could make any letter its Ctrl-C.
	signalKeys := map[int]syscall.Signal{unix.VINTR: unix.SIGINT, unix.VQUIT: unix.SIGQUIT, unix.VSUSP: unix.SIGTSTP}
	for index, signal := range signalKeys {
		if bytes.IndexByte(keys[:n], t.saved.Cc[index]) >= 0 {
			t.typed = signal
		}
	}
	return n, err
}
