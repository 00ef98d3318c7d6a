package top

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

const (
	// The alternate screen, with no cursor and no wrapping. Bracketed paste keeps pasted text from acting as keys.
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l\x1b[?2004h"
	leaveScreen = "\x1b[?2004l\x1b[?7h\x1b[?25h\x1b[?1049l"
	pasteStart  = "\x1b[200~"
	pasteEnd    = "\x1b[201~"

	bold     = "\x1b[1m"
	inverted = "\x1b[7m"
	yellow   = "\x1b[1;33m"
	plain    = "\x1b[m"

	keyInterrupt = "\x03"
	keyUp        = "\x1b[A"
	keyDown      = "\x1b[B"
	keyPageUp    = "\x1b[5~"
	keyPageDown  = "\x1b[6~"
)

// terminal is that of stdin and stdout.
type terminal struct {
	cooked *term.State
	// shown is what is on the screen, at the size of width and height.
	shown         []string
	width, height int
	keys          keyReader
}

func openTerminal() (*terminal, error) {
	if !term.IsTerminal(unix.Stdin) || !term.IsTerminal(unix.Stdout) {
		return nil, errors.New("top needs a terminal; `carrel ps` and `carrel denials` print the same as text or JSON")
	}
	t := &terminal{}
	return t, t.enter()
}

func (t *terminal) enter() (err error) {
	t.cooked, err = term.MakeRaw(unix.Stdin)
	if err != nil {
		return err
	}
	t.shown = nil
	_, err = os.Stdout.WriteString(enterScreen)
	return err
}

func (t *terminal) leave() {
	_, _ = os.Stdout.WriteString(leaveScreen)
	_ = term.Restore(unix.Stdin, t.cooked)
}

// lend gives the terminal to a program in a sandbox. That program can make the terminal
// type, by asking it questions, so whatever has been typed by its end is thrown away.
func (t *terminal) lend(use func() error) error {
	t.leave()
	useErr := use()
	enterErr := t.enter()
	for {
		keys, readErr := t.readKeys(settleTime)
		if readErr != nil || len(keys) == 0 {
			t.keys = keyReader{}
			return errors.Join(useErr, enterErr)
		}
	}
}

func (t *terminal) size() (width, height int) {
	width, height, err := term.GetSize(unix.Stdout)
	if err != nil || width <= 0 || height <= 0 {
		width, height = 80, 24
	}
	if width != t.width || height != t.height {
		t.width, t.height = width, height
		t.shown = nil
	}
	return width, height
}

// draw writes the lines that have changed.
func (t *terminal) draw(lines []string) {
	var out strings.Builder
	for i, line := range lines {
		if i >= len(t.shown) || t.shown[i] != line {
			fmt.Fprintf(&out, "\x1b[%d;1H\x1b[2K%s", i+1, line)
		}
	}
	t.shown = lines
	if out.Len() > 0 {
		_, _ = os.Stdout.WriteString(out.String()) // if the terminal is gone, the next read says so
	}
}

// readKeys waits at most for timeout. It uses select(2), as poll(2) does not work on a terminal on macOS.
func (t *terminal) readKeys(timeout time.Duration) ([]string, error) {
	var readable unix.FdSet
	readable.Set(unix.Stdin)
	wait := unix.NsecToTimeval(timeout.Nanoseconds())
	ready, err := unix.Select(unix.Stdin+1, &readable, nil, nil, &wait)
	if errors.Is(err, unix.EINTR) {
		return nil, nil
	}
	if err != nil || ready == 0 {
		t.keys.sequence = "" // the Escape key by itself
		return nil, err
	}
	input := make([]byte, 256)
	n, err := unix.Read(unix.Stdin, input)
	if n <= 0 {
		return nil, errors.Join(io.EOF, err)
	}
	return t.keys.split(input[:n]), nil
}

// keyReader cuts input into keys, so that no letter of an escape sequence or of pasted text counts as one.
type keyReader struct {
	// sequence is an escape sequence that is not complete yet.
	sequence string
	pasting  bool
}

func (k *keyReader) split(input []byte) (keys []string) {
	for _, b := range input {
		k.sequence += string(rune(b))
		if isIncomplete(k.sequence) {
			continue
		}
		key := strings.Replace(k.sequence, "\x1bO", "\x1b[", 1) // the arrows in application mode
		k.sequence = ""
		if key == pasteStart || key == pasteEnd {
			k.pasting = key == pasteStart
		} else if !k.pasting {
			keys = append(keys, key)
		}
	}
	return keys
}

// isIncomplete follows ECMA-48: after ESC [, a sequence ends with a character from @ to ~.
func isIncomplete(sequence string) bool {
	if slices.Contains([]string{"\x1b", "\x1b[", "\x1bO"}, sequence) {
		return true
	}
	return strings.HasPrefix(sequence, "\x1b[") && sequence[len(sequence)-1] < '@'
}
