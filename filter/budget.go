package filter

import (
	"math"
	"sync"
	"syscall"
	"time"

	"github.com/carrel-sandbox/carrel/filter/internal/stream"
)

// This file keeps one sandbox from using up the descriptors of a process that serves many.

// A pool is a part of this process's descriptors, which all of its gateways draw on.
type pool struct {
	// eighths is its part of RLIMIT_NOFILE.
	eighths int
	// cost is how many descriptors one item takes. A gateway can always have minimum items.
	cost, minimum int

	mutex sync.Mutex
	items int
}

// connectionPool has six eighths of the descriptors, and on Linux listenerPool has one.
// The last is left for starting sandboxes, and for the program's files.
var connectionPool = pool{eighths: 6, cost: 2, minimum: 32}

// A budget is what one gateway has of a pool. Its count is guarded by the pool's mutex.
type budget struct {
	pool    *pool
	maximum int
	items   int
}

// take takes one item, or returns how many the gateway may have by now.
// It gets two thirds of what the others leave, so something is always left for the next.
func (b *budget) take() (allowed int, ok bool) {
	p := b.pool
	p.mutex.Lock()
	defer p.mutex.Unlock()
	allowed = p.minimum
	if b.items >= allowed {
		left := openFileLimit()*p.eighths/8/p.cost - (p.items - b.items)
		allowed = min(max(left*2/3, p.minimum), b.maximum)
	}
	if b.items >= allowed {
		return allowed, false
	}
	b.items++
	p.items++
	return allowed, true
}

// add counts items without regard to the budget. A negative number gives them back.
func (b *budget) add(items int) {
	b.pool.mutex.Lock()
	defer b.pool.mutex.Unlock()
	b.items += items
	b.pool.items += items
}

func openFileLimit() int {
	var limit syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // it cannot fail
	// The Go runtime sets it to one below the hard limit.
	return int(min(limit.Cur, math.MaxInt32)) + 1
}

// clients are the connections that a gateway is serving.
type clients struct {
	budget
	mutex sync.Mutex
	open  map[*stream.Stream]struct{}
}

// admit counts a new client, or returns how many there may be.
func (c *clients) admit(client *stream.Stream) (allowed int, ok bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	allowed, ok = c.take()
	if !ok {
		if !c.dropHalfClosed() {
			return allowed, false
		}
		c.add(1) // in place of the one that is about to end
	}
	if c.open == nil {
		c.open = map[*stream.Stream]struct{}{}
	}
	c.open[client] = struct{}{}
	return allowed, true
}

// dropHalfClosed resets the connection whose client finished sending longest ago. A client that has
// gone looks just like one that awaits its reply, so such connections stay until their room is needed.
func (c *clients) dropHalfClosed() bool {
	var oldest *stream.Stream
	var earliest time.Time
	for client := range c.open {
		since, isHalfClosed := client.HalfClosedSince()
		if isHalfClosed && (oldest == nil || since.Before(earliest)) {
			oldest = client
			earliest = since
		}
	}
	if oldest == nil {
		return false
	}
	delete(c.open, oldest)
	oldest.ResetBoth()
	return true
}

func (c *clients) release(client *stream.Stream) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	delete(c.open, client)
	c.add(-1)
}
