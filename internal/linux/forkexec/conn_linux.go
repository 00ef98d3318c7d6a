package forkexec

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/linux/forkexec/child"
)

// Conn sends requests to a child, and matches its replies to them. It is safe for use by many goroutines.
type Conn struct {
	socket Socket
	pid    atomic.Int32

	// sending keeps the messages of one request together, and pending in the order of the requests.
	sending sync.Mutex
	// receiving is held by whichever goroutine reads the replies.
	receiving sync.Mutex
	mutex     sync.Mutex
	pending   []*Pending
}

// NewConn takes over the parent's end of a child's request socket.
func NewConn(socket Socket) *Conn { return &Conn{socket: socket} }

// Close makes the child exit, if it has not.
func (c *Conn) Close() { c.socket.Close() }

// Pid returns the child's pid, as this process knows it, once the child has replied to something.
func (c *Conn) Pid() int { return int(c.pid.Load()) }

// Tell sends a request that has no reply. list may be nil.
func (c *Conn) Tell(request child.Request, list *List) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	return c.send(request, list, nil)
}

// TellIf is Tell, if a condition holds at a moment when no other request can go ahead of this one.
func (c *Conn) TellIf(request child.Request, condition func() bool) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	if !condition() {
		return nil
	}
	return c.send(request, nil, nil)
}

// IsOpen reports whether the child has neither executed a program nor ended.
func (c *Conn) IsOpen() bool {
	return fsutil.WithFD(c.socket, func(fd int) error {
		if fsutil.PendingEvents(fd, 0) != 0 {
			return io.EOF // with no events asked for, only a hang-up counts
		}
		return nil
	}) == nil
}

// Ask sends a request and does not wait. list may be nil.
func (c *Conn) Ask(request child.Request, list *List) *Pending { return c.ask(request, list, nil) }

// Run has the child run a list, and waits for the end of it.
func (c *Conn) Run(list *List) (Result, error) {
	return c.Ask(child.Request{Op: child.Run}, list).Wait()
}

func (c *Conn) ask(request child.Request, list *List, first []int) *Pending {
	p := &Pending{conn: c, list: list}
	c.sending.Lock()
	defer c.sending.Unlock()
	err := c.send(request, list, first)
	// If the child is gone, an earlier reply or the end of the socket says why.
	if err != nil && !isChildGone(err) {
		p.done = true
		p.err = err
		return p
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.pending = append(c.pending, p)
	return p
}

// isChildGone is true of a failure to send after which the child's last replies are still to be read.
func isChildGone(err error) bool {
	return errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET)
}

// send passes the descriptors in first ahead of the list's own.
func (c *Conn) send(request child.Request, list *List, first []int) error {
	if list == nil {
		return c.socket.send(bytesOf(&request), nil)
	}
	fds := slices.Concat(first, list.passed[len(first):])
	if len(fds) > child.MaxPassed {
		return fmt.Errorf("cannot pass %d descriptors to a sandbox; pass at most %d", len(fds)-1, child.MaxPassed-1)
	}
	parts, size := list.encode()
	request.Size = uint32(size)
	if err := c.socket.send(bytesOf(&request), fds); err != nil {
		return err
	}
	for _, part := range parts {
		for chunk := range slices.Chunk(part, child.ChunkSize) {
			err := c.socket.send(chunk, nil)
			if err != nil && !isChildGone(err) {
				c.Close() // the child would take the next request for the rest of this program
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// NewSpawnList returns a list for Spawn. Its first passed descriptor is the new process's request socket.
func NewSpawnList() *List {
	list := &List{}
	list.Pass("supervisor", -1)
	return list
}

// Spawn has the child fork, and returns once it has. The fork runs list, which
// NewSpawnList made. If that ends in an exec, started gives io.EOF.
func (c *Conn) Spawn(request child.Request, list *List) (fork *Conn, started *Pending, err error) {
	socket, end, err := NewSocket()
	if err != nil {
		return nil, nil, err
	}
	request.Op = child.Spawn
	forked := c.ask(request, list, []int{end})
	unix.Close(end)
	if _, err := forked.Wait(); err != nil {
		socket.Close()
		return nil, nil, err
	}
	fork = NewConn(socket)
	started = &Pending{conn: fork, list: list}
	fork.pending = []*Pending{started}
	return fork, started, nil
}
