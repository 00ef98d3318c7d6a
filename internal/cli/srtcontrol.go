package cli

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/filter"
	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/tools/srt"
	"github.com/carrel-sandbox/carrel/profiles"
	"github.com/carrel-sandbox/carrel/sandbox"
)

const maxControlLine = 4 << 20

// controlChannel is srt's --control-fd, on which each line is a whole new set of settings.
type controlChannel struct {
	fd         int
	lines      *bufio.Reader
	start      profiles.Network
	printNotes func(srt.Notes)
	// delivered says that at least one line has been read.
	delivered bool
}

// openControl returns nil if fd is 0, which stands for no --control-fd. The lines that are
// waiting go into the profile, so that the command's first connection does not race them.
func openControl(fd int, profile *profiles.Profile, printNotes func(srt.Notes)) (*controlChannel, error) {
	if fd == 0 {
		return nil, nil
	}
	unusable := func(cause error) error {
		return fmt.Errorf("--control-fd %d is not usable: %w. "+
			"Refusing to run the command without the control channel it asks for", fd, cause)
	}
	if !isInheritedForReading(fd) {
		return nil, unusable(errors.New("it is not open for reading"))
	}
	unix.CloseOnExec(fd)
	file := os.NewFile(uintptr(fd), "descriptor "+strconv.Itoa(fd))
	lines := bufio.NewReaderSize(file, 64<<10)
	c := &controlChannel{fd: fd, lines: lines, start: profile.Network, printNotes: printNotes}
	if fsutil.PendingEvents(fd, unix.POLLIN) != 0 {
		if _, err := c.lines.Peek(1); err != nil && !errors.Is(err, io.EOF) {
			return nil, unusable(err)
		}
	}
	waiting, _ := c.lines.Peek(c.lines.Buffered())
	for range bytes.Count(waiting, []byte("\n")) {
		line, _ := c.lines.ReadBytes('\n')
		c.apply(line, func(next profiles.Network) error {
			_, err := filter.Compile(next, os.Getenv)
			if err == nil {
				profile.Network = next
			}
			return err
		})
	}
	return c, nil
}

// isInheritedForReading is false for a close-on-exec descriptor, which must be one of carrel's own.
func isInheritedForReading(fd int) bool {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	if err != nil || flags&unix.FD_CLOEXEC != 0 {
		return false
	}
	mode, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	return err == nil && mode&unix.O_ACCMODE != unix.O_WRONLY
}

func (c *controlChannel) apply(line []byte, set func(profiles.Network) error) {
	c.delivered = true
	if len(bytes.TrimSpace(line)) == 0 {
		return
	}
	var notes srt.Notes
	next, err := srt.Update(c.start, line, profiles.Origin{File: "--control-fd"}, &notes)
	c.printNotes(notes)
	if err == nil {
		err = set(next)
	}
	if err != nil && !errors.Is(err, sandbox.ErrNotRunning) {
		sayAsSrt(fmt.Sprintf("Invalid config on control fd %d: ignored, previous config still in force (%v)",
			c.fd, err))
	}
}

// follow stops the command only if the channel fails before it has delivered anything.
func (c *controlChannel) follow(cmd *sandbox.Cmd, stop func(error)) {
	lines := bufio.NewScanner(c.lines)
	lines.Buffer(nil, maxControlLine)
	for lines.Scan() {
		c.apply(lines.Bytes(), cmd.SetHosts)
	}
	switch err := lines.Err(); {
	case err != nil && c.delivered:
		sayAsSrt(fmt.Sprintf("Error reading control fd %d: %v. No further updates will be applied.", c.fd, err))
	case err != nil:
		stop(fmt.Errorf("control fd %d failed before delivering an update: %w", c.fd, err))
	}
}
