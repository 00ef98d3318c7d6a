package control

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/filter"
)

// Line is a connection to one supervisor, good for one request.
type Line struct {
	Address
	pid  int
	conn *net.UnixConn
}

// ErrGone says that no run of this user's is at an address, or that it ended before it answered.
var ErrGone = errors.New("the run has ended")

// Open connects to a run.
func (a Address) Open() (*Line, error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: a.socket()})
	if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
		return nil, err
	} else if err != nil {
		forget(a)
		return nil, ErrGone
	}
	pid, err := peerOf(conn)
	if err != nil {
		conn.Close()
		return nil, ErrGone
	}
	return &Line{a, pid, conn}, nil
}

// Find connects to the one run that has a name, in any letter case, or an id.
func Find(nameOrRun string) (*Line, error) {
	// The kernel's list can skip an entry while others come and go.
	const looks = 3
	var found []*Line
	for i := 0; i < looks && len(found) == 0; i++ {
		all, err := addresses()
		if err != nil {
			return nil, err
		}
		matching := slices.DeleteFunc(all, func(a Address) bool { return !a.Matches(nameOrRun) })
		for _, a := range sorted(matching) {
			if line, err := a.Open(); err == nil {
				found = append(found, line)
			}
		}
	}
	switch len(found) {
	case 0:
		return nil, fmt.Errorf("no agent named %q is running; `carrel ps` lists those that are", nameOrRun)
	case 1:
		return found[0], nil
	}
	var runs []string
	for _, line := range found {
		line.conn.Close()
		runs = append(runs, line.Run)
	}
	return nil, fmt.Errorf("%d runs are named %q; give one's id: %s", len(runs), nameOrRun, strings.Join(runs, ", "))
}

// Locate is Find, but returns the run's address and keeps no connection.
func Locate(nameOrRun string) (Address, error) {
	found, err := Find(nameOrRun)
	if err != nil {
		return Address{}, err
	}
	found.conn.Close()
	return found.Address, nil
}

// ask leaves the line open. The descriptors that came with the reply are the caller's to close.
func (l *Line) ask(ctx context.Context, asked request) (answer reply, fds []int, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	asked.Expires, _ = ctx.Deadline()
	stopClosing := context.AfterFunc(ctx, func() { l.conn.Close() })
	defer stopClosing()
	err = json.NewEncoder(l.conn).Encode(asked)
	if err == nil {
		answer, fds, err = l.readReply()
	}
	switch {
	case err != nil && ctx.Err() != nil:
		err = l.noAnswer()
	case err != nil:
		err = fmt.Errorf("%s: %w", l.Name, ErrGone)
	case answer.NotAccepted:
		err = filter.ErrNotAccepted
	case answer.Error != "":
		err = errors.New(answer.Error)
	}
	return answer, fds, err
}

// readReply starts with recvmsg, since a descriptor comes with the first bytes and a plain read would drop it.
func (l *Line) readReply() (answer reply, fds []int, err error) {
	start, rights := make([]byte, 512), make([]byte, unix.CmsgSpace(4))
	n, rightsSize, _, _, err := l.conn.ReadMsgUnix(start, rights)
	if err != nil {
		return answer, nil, err
	}
	if controls, _ := unix.ParseSocketControlMessage(rights[:rightsSize]); len(controls) > 0 {
		fds, _ = unix.ParseUnixRights(&controls[0])
	}
	whole := io.MultiReader(bytes.NewReader(start[:n]), l.conn)
	err = json.NewDecoder(whole).Decode(&answer)
	return answer, fds, err
}

func (l *Line) noAnswer() error {
	return fmt.Errorf("%s does not answer; if its carrel (pid %d) is stopped, continue it", l.Name, l.pid)
}

func (l *Line) askOnce(ctx context.Context, asked request) (reply, error) {
	defer l.conn.Close()
	answer, _, err := l.ask(ctx, asked)
	return answer, err
}

// Stop returns once the run is over.
func (l *Line) Stop(ctx context.Context, grace time.Duration) error {
	defer l.conn.Close()
	over := make(chan struct{})
	defer close(over)
	go l.keepRunning(over)
	_, _, err := l.ask(ctx, request{Verb: stop, Grace: grace})
	if err == nil {
		_, err = io.Copy(io.Discard, l.conn)
	} else if errors.Is(err, ErrGone) {
		return nil
	}
	return err
}

// keepRunning continues the supervisor whenever it is found stopped, as by Ctrl-Z, until over is closed.
// Once would not do: it stops again with its command, or for a terminal that it no longer has.
func (l *Line) keepRunning(over <-chan struct{}) {
	ticker := time.NewTicker(50 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-over:
			return
		case <-ticker.C:
		}
		// The pid is 0 if the supervisor is in another pid namespace.
		if l.pid > 0 && isStopped(l.pid) {
			_ = unix.Kill(l.pid, unix.SIGCONT)
		}
	}
}

// Dial connects, for the agent caller, to a port inside the agent name.
func Dial(ctx context.Context, caller, name string, port uint16) (*net.TCPConn, error) {
	line, err := Find(name)
	if err != nil {
		return nil, err
	}
	defer line.conn.Close()
	// A rule for one name must not lead to another agent that has it as its id.
	if !strings.EqualFold(line.Name, name) {
		return nil, fmt.Errorf("no agent named %q is running", name)
	}
	_, fds, err := line.ask(ctx, request{Verb: dial, Caller: caller, Port: port})
	if len(fds) == 0 {
		return nil, cmp.Or(err, error(syscall.EMFILE)) // the kernel drops what it has no room for
	}
	file := os.NewFile(uintptr(fds[0]), name)
	defer file.Close()
	conn, err := net.FileConn(file)
	tcp, _ := conn.(*net.TCPConn)
	return tcp, err
}
