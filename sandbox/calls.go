package sandbox

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// calls keeps track of what a sandbox is asked to do after its start.
type calls struct {
	// running counts the calls whose result is not yet known.
	running sync.WaitGroup
	lastID  atomic.Uint64
	// closing ends when the sandbox takes no more calls.
	closing      context.Context
	startClosing context.CancelFunc

	mutex sync.Mutex
	// Both are false during the start.
	isOpen, hasClosed bool
	// users counts the calls and file calls that keep the sandbox from being idle.
	users int
	// nextUse, if anyone waits for that, is closed by the next of them.
	nextUse   chan struct{}
	idleAfter time.Duration
	idleTimer *time.Timer
	// leftovers are the pipes and terminals of ended calls, to which processes in the background still write.
	leftovers []*os.File
}

func (c *calls) open(s *Sandbox) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.isOpen = true
	c.closing, c.startClosing = context.WithCancel(context.Background())
	c.idleAfter = s.config.Idle
	if c.idleAfter > 0 {
		const grace = 5 * time.Second
		c.idleTimer = time.AfterFunc(c.idleAfter, func() {
			if c.closeIfUnused() {
				s.stop(ReasonIdle, grace)
			}
		})
	}
}

func (c *calls) closeIfUnused() bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.users == 0 {
		c.isOpen = false
		c.hasClosed = true
	}
	return c.users == 0
}

func (c *calls) close() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.isOpen = false
	c.hasClosed = true
	if c.startClosing != nil {
		c.startClosing()
	}
	if c.idleTimer != nil {
		c.idleTimer.Stop()
	}
	for _, file := range c.leftovers {
		file.Close()
	}
}

// errStarting is what Observe gets for a call at the main command's exec. To wait would be to wait for itself.
var errStarting = fmt.Errorf("the sandbox is still starting: %w", ErrNotRunning)

func (c *calls) whyClosed() error {
	if c.hasClosed {
		return errEnded
	}
	return errStarting
}

// use keeps the sandbox from being idle until done is called.
func (c *calls) use() (done func(), err error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if !c.isOpen {
		return nil, c.whyClosed()
	}
	c.users++
	if c.nextUse != nil {
		close(c.nextUse)
		c.nextUse = nil
	}
	return sync.OnceFunc(func() {
		c.mutex.Lock()
		defer c.mutex.Unlock()
		c.users--
		if c.users == 0 && c.isOpen && c.idleTimer != nil {
			c.idleTimer.Reset(c.idleAfter)
		}
	}), nil
}

// nextActivity returns a channel that is closed once something may be running inside.
func (s *Sandbox) nextActivity() <-chan struct{} {
	c := &s.calls
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if s.main != nil || c.users > 0 || !s.walls.box.IsIdle() {
		now := make(chan struct{})
		close(now)
		return now
	}
	if c.nextUse == nil {
		c.nextUse = make(chan struct{})
	}
	return c.nextUse
}

// hold keeps the sandbox's Wait from returning until done is called.
func (c *calls) hold() (done func(), err error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if !c.isOpen {
		return nil, c.whyClosed()
	}
	c.running.Add(1)
	return sync.OnceFunc(c.running.Done), nil
}

// maxLeftovers bounds the descriptors that a sandbox keeps for its background processes. The oldest is closed first.
const maxLeftovers = 256

// discard takes over the pipes of an ended call, so that what it left in the background does not die of SIGPIPE.
func (c *calls) discard(files []*os.File) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, file := range files {
		if !c.isOpen {
			file.Close()
			continue
		}
		if len(c.leftovers) == maxLeftovers {
			c.leftovers[0].Close()
			c.leftovers = slices.Delete(c.leftovers, 0, 1)
		}
		c.leftovers = append(c.leftovers, file)
		go c.drain(file)
	}
}

func (c *calls) drain(file *os.File) {
	buffer := make([]byte, 16<<10)
	for {
		if _, err := file.Read(buffer); err != nil {
			break
		}
		time.Sleep(time.Millisecond) // or a process that writes without end would keep the supervisor busy
	}
	file.Close()
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.leftovers = slices.DeleteFunc(c.leftovers, func(other *os.File) bool { return other == file })
}
