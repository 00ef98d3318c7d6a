package pid1

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/linux/forkexec"
	"github.com/carrel-sandbox/carrel/internal/linux/forkexec/child"
)

// Parent is a process that starts commands and reports their status: init, or
// the session leader of a later command's terminal.
type Parent struct {
	*forkexec.Conn
	events forkexec.Socket
	dead   chan struct{}

	mutex sync.Mutex
	// children are by the number that the parent knows them by. A number is free again once its child has ended.
	children []*Child
}

func newParent(conn *forkexec.Conn, events forkexec.Socket) *Parent {
	p := &Parent{Conn: conn, events: events, dead: make(chan struct{})}
	go p.receiveEvents()
	return p
}

// Dead is closed when the process has ended.
func (p *Parent) Dead() <-chan struct{} { return p.dead }

// Close makes the process exit, if it has not.
func (p *Parent) Close() {
	p.Conn.Close()
	p.events.Close()
	<-p.dead
}

func (p *Parent) receiveEvents() {
	defer close(p.dead)
	for {
		event, err := p.events.ReceiveEvent()
		if err != nil {
			return
		}
		status := syscall.WaitStatus(event.WaitStatus)
		if c := p.childAfter(event.Command, status); c != nil {
			c.changed(status)
		}
	}
}

// childAfter returns the child that has a number, and frees the number if status is its last.
func (p *Parent) childAfter(number int32, status syscall.WaitStatus) *Child {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	c := p.children[number]
	if backend.HasEnded(status) {
		p.children[number] = nil
	}
	return c
}

func (p *Parent) newChild() (*Child, error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	number := slices.Index(p.children, nil)
	if number < 0 && len(p.children) == child.MaxCommands {
		return nil, fmt.Errorf("a sandbox runs at most %d commands at once; wait for one to end", child.MaxCommands)
	}
	if number < 0 {
		number = len(p.children)
		p.children = append(p.children, nil)
	}
	c := &Child{parent: p, number: int32(number), changes: make(chan syscall.WaitStatus, 1), forked: make(chan struct{})}
	p.children[number] = c
	return c, nil
}

// Spawn returns once the process has forked. The fork runs list, which forkexec.NewSpawnList made.
func (p *Parent) Spawn(list *forkexec.List, flags child.Flags) (*Child, error) {
	c, err := p.newChild()
	if err != nil {
		return nil, err
	}
	defer close(c.forked)
	c.Conn, c.Launch, err = p.Conn.Spawn(child.Request{Command: c.number, Flags: flags}, list)
	if errors.Is(err, io.EOF) {
		err = backend.ErrDead
	}
	if err != nil {
		p.childAfter(c.number, backend.Killed)
		return nil, fmt.Errorf("cannot start a process: %w", err)
	}
	return c, nil
}

// SetForeground gives the parent's terminal to one of its children, or with nil takes it back.
func (p *Parent) SetForeground(c *Child) {
	if c == nil {
		_ = p.Tell(child.Request{Op: child.SetForeground, Command: child.NoCommand}, nil)
		return
	}
	c.tell(child.Request{Op: child.SetForeground})
}

// WakeOnChange makes the kernel send SIGCONT to this process when the parent next reports an event.
func (p *Parent) WakeOnChange(on bool) { fsutil.ContinueOnInput(p.events, on) }

// Child is a process that a Parent has forked.
type Child struct {
	// Conn leads to it until its exec, and Launch is the list that it runs.
	Conn   *forkexec.Conn
	Launch *forkexec.Pending

	parent *Parent
	number int32
	// changes holds the latest status that Next has not returned.
	changes chan syscall.WaitStatus
	// forked is closed once Conn is set.
	forked chan struct{}
}

// AsParent is for a child whose list has ended without an exec, and has set up the socket for its events.
func (c *Child) AsParent(events forkexec.Socket) *Parent { return newParent(c.Conn, events) }

func (c *Child) changed(status syscall.WaitStatus) {
	select {
	case <-c.changes:
	default:
	}
	c.changes <- status
	if status.Stopped() {
		// Not on this goroutine: the parent cannot read requests while it waits to write an event.
		go c.continueIfStarting()
	}
}

// continueIfStarting keeps other processes in the sandbox from holding up a start by
// SIGSTOP. After the exec, which closes the socket, a stop is the command's own business.
func (c *Child) continueIfStarting() {
	<-c.forked
	if c.Conn != nil && c.Conn.IsOpen() {
		c.Signal(unix.SIGCONT, 0)
	}
}

// Signal sends a signal, unless the process has ended.
func (c *Child) Signal(signal syscall.Signal, flags child.Flags) {
	c.tell(child.Request{Op: child.Signal, Signal: int32(signal), Flags: flags})
}

// tell names the child only while its number is still its own.
func (c *Child) tell(request child.Request) {
	p := c.parent
	request.Command = c.number
	_ = p.TellIf(request, func() bool {
		p.mutex.Lock()
		defer p.mutex.Unlock()
		return p.children[c.number] == c
	})
}

// Next waits until the process stops, continues or ends. If its parent dies first, it counts as killed.
func (c *Child) Next() syscall.WaitStatus {
	select {
	case status := <-c.changes:
		return status
	case <-c.parent.dead:
	}
	select {
	case status := <-c.changes:
		return status
	default:
		return backend.Killed
	}
}
