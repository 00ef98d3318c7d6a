package forkexec

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/forkexec/child"
)

// Pending is a request whose reply has not been read.
type Pending struct {
	conn *Conn
	list *List
	// These are guarded by conn.receiving.
	done     bool
	received Result
	err      error
}

// Wait returns the descriptors that the list sent back, which are the caller's to close.
// The error is an *Error if a call failed, and io.EOF if the child is gone.
func (p *Pending) Wait() (Result, error) {
	p.await(func() bool { return false })
	received := p.take()
	if p.err != nil {
		received.Close()
		return nil, p.err
	}
	return received, nil
}

// WaitSent returns as soon as the list has sent a descriptor, though it may still be running.
func (p *Pending) WaitSent() (Result, error) {
	p.await(func() bool { return len(p.received) > 0 })
	if len(p.received) == 0 {
		return p.Wait()
	}
	return p.take(), nil
}

func (p *Pending) take() Result {
	received := p.received
	p.received = nil
	return received
}

// await reads replies, those to earlier requests too, until p is done or has enough.
func (p *Pending) await(enough func() bool) {
	c := p.conn
	c.receiving.Lock()
	defer c.receiving.Unlock()
	for !p.done && !enough() {
		c.mutex.Lock()
		oldest := c.pending[0]
		c.mutex.Unlock()
		oldest.receive()
		if oldest.done {
			c.mutex.Lock()
			c.pending = slices.Delete(c.pending, 0, 1)
			c.mutex.Unlock()
		}
	}
}

// receive reads the next message, which is for p.
func (p *Pending) receive() {
	var reply child.Reply
	fds, sender, err := p.conn.socket.receive(bytesOf(&reply))
	if sender != 0 {
		p.conn.pid.Store(int32(sender))
	}
	p.done = reply.Sent == 0
	errno := syscall.Errno(reply.Errno)
	switch {
	case errors.Is(err, unix.EMFILE):
		p.err = err
	case err != nil:
		p.err = cmp.Or(p.err, io.EOF)
	case reply.Sent > 0:
		p.received = append(p.received, received{p.list.sent[reply.Sent-1], fds[0]})
	case errno != 0 && reply.Call == child.NoCall:
		p.err = errno
	case errno != 0:
		p.err = &Error{p.list.purposeOf(int(reply.Call)), uintptr(p.list.calls[reply.Call].Trap), errno}
	}
}

// Result holds the descriptors that a list sent back.
type Result []received

type received struct {
	inChild FD
	here    int
}

// FD returns this process's copy of one of them, or -1 if it was not sent.
func (r Result) FD(fd FD) int {
	for _, each := range r {
		if each.inChild.kind == fd.kind && each.inChild.value == fd.value {
			return each.here
		}
	}
	return -1
}

// Close closes them all.
func (r Result) Close() {
	for _, each := range r {
		unix.Close(each.here)
	}
}
