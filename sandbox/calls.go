package sandbox

import (
	"os"
	"slices"
	"sync"
	"time"
)

// calls keeps track of what a sandbox is asked to do after its start.
type calls struct {
	// running counts the calls whose result is not yet known.
	running sync.WaitGroup

	mutex  sync.Mutex
	isOpen bool
	lastID uint64
	byID   map[uint64]*call
	// users counts the calls and file calls that keep the sandbox from being idle.
	users     int
	idleAfter time.Duration
	idleTimer *time.Timer
	// leftovers are the pipes and terminals of ended calls, to which processes in the background still write.
	leftovers []*os.File
}

func (c *calls) open(s *Sandbox) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.isOpen = true
	c.byID = map[uint64]*call{}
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
	}
	return c.users == 0
}

func (c *calls) close() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.isOpen = false
	if c.idleTimer != nil {
		c.idleTimer.Stop()
	}
	for _, file := range c.leftovers {
		file.Close()
	}
}

// use keeps the sandbox from being idle until done is called.
func (c *calls) use() (done func(), err error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if !c.isOpen {
		return nil, errEnded
	}
	c.users++
	return sync.OnceFunc(func() {
		c.mutex.Lock()
		defer c.mutex.Unlock()
		c.users--
		if c.users == 0 && c.isOpen && c.idleTimer != nil {
			c.idleTimer.Reset(c.idleAfter)
		}
	}), nil
}

// add gives a call its id.
func (c *calls) add(newCall *call) error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if !c.isOpen {
		return errEnded
	}
	c.lastID++
	newCall.id = c.lastID
	c.byID[newCall.id] = newCall
	c.running.Add(1)
	return nil
}

func (c *calls) remove(ended *call) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	delete(c.byID, ended.id)
	c.running.Done()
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
