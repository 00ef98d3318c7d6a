package notify

import (
	"errors"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/filter"
	"github.com/carrel-sandbox/carrel/internal/backend"
)

// maxCalls bounds the calls in hand, each of which may block a thread.
const maxCalls = 1024

// Walls is what the broker decides by.
type Walls struct {
	Gateway *filter.Gateway
	// Ruleset is the command's Landlock ruleset. The broker takes it over. It is -1 if there is none.
	Ruleset int
	// Run is the run's id.
	Run string
	// Reachable reports whether the command may connect to the host's socket at a canonical path.
	Reachable func(path string) bool
	// Writable reports whether the command may write at a canonical path.
	Writable func(path string) bool
	// Observe hears of the calls of an observed filter. A broker for those alone needs nothing else.
	Observe func(backend.Access)
}

// Broker serves one sandbox.
type Broker struct {
	Walls
	sockets socketTable
	ports   ownPorts
	bound   recent[boundSocket, struct{}]

	listener *os.File
	// binding keeps Ruleset open while a helper may use it.
	binding sync.RWMutex
}

// New returns a broker that has no listener yet.
func New(walls Walls) *Broker { return &Broker{Walls: walls, ports: newOwnPorts()} }

// Serve takes over the listener of the command's seccomp filter.
func (b *Broker) Serve(listener int) {
	_ = unix.SetNonblock(listener, true) // only so that Close can interrupt the wait
	b.listener = os.NewFile(uintptr(listener), "seccomp listener")
	go func() {
		slots := make(chan struct{}, maxCalls)
		for {
			c, err := b.receive()
			if err != nil {
				return
			}
			slots <- struct{}{}
			go func() {
				c.answer(b.handle(c))
				<-slots
			}()
		}
	}()
}

// Close ends the service. Any later call from inside fails with ENOSYS.
func (b *Broker) Close() {
	b.listener.Close()
	b.sockets.close()
	b.binding.Lock()
	defer b.binding.Unlock()
	unix.Close(b.Ruleset)
	b.Ruleset = -1
}

func (b *Broker) receive() (*call, error) {
	raw, err := b.listener.SyscallConn()
	if err != nil {
		return nil, err
	}
	c := &call{listener: b.listener}
	var failure error
	err = raw.Read(func(fd uintptr) bool {
		for {
			// The ioctl blocks whatever the descriptor's flags, so it is asked only when it has something.
			polled := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
			if _, failure = unix.Poll(polled, 0); failure == nil && polled[0].Revents&unix.POLLIN == 0 {
				failure = os.ErrClosed
				return polled[0].Revents&unix.POLLHUP != 0
			} else if failure == nil {
				failure = ioctl(fd, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&c.notification))
			}
			// ENOENT means that the caller was killed or interrupted meanwhile.
			if !errors.Is(failure, unix.ENOENT) && !errors.Is(failure, unix.EINTR) {
				return true
			}
		}
	})
	return c, errors.Join(err, failure)
}

func (b *Broker) handle(c *call) error {
	if uses := usesOf(c.number); uses != nil {
		return b.observe(c, uses)
	}
	switch c.number {
	case unix.SYS_CLONE, unix.SYS_UNSHARE, unix.SYS_MOUNT:
		return narrow(c)
	case unix.SYS_SOCKET:
		return b.socket(c)
	case unix.SYS_BIND:
		return b.onSocket(c, unix.EINVAL, b.bind)
	case unix.SYS_CONNECT:
		if b.Observe != nil {
			b.observeConnect(c)
		}
		if b.Gateway == nil {
			return errGoOn // this broker only observes, and a network namespace is the wall
		}
		return b.onSocket(c, unix.EISCONN, b.connect)
	case unix.SYS_LISTEN:
		// Nothing is decided here. The copy must go, or the port would outlive its server.
		if s, err := b.sockets.take(c); err == nil {
			s.release()
		}
		return errGoOn
	}
	return b.changeMetadata(c)
}
