package notify

import (
	"errors"
	"io"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxCalls bounds the calls being handled at once, since each may block a thread.
const maxCalls = 1024

// Server answers the trapped calls of one sandbox. Each command of the sandbox
// has a listener of its own, and all of them share the handlers.
type Server struct {
	handlers Handlers
	slots    chan struct{}
	serving  sync.WaitGroup
	// closed is closed by Close, which also makes the eventfd wake readable. Without a spare descriptor, wake is -1.
	closed chan struct{}
	wake   int

	mutex sync.Mutex
	// listeners is nil once the server is closed.
	listeners map[*os.File]struct{}
}

// NewServer returns a server without listeners. The handlers must not change afterwards.
func NewServer(handlers Handlers) *Server {
	wake, _ := unix.Eventfd(0, unix.EFD_CLOEXEC)
	return &Server{
		handlers:  handlers,
		slots:     make(chan struct{}, maxCalls),
		closed:    make(chan struct{}),
		wake:      wake,
		listeners: map[*os.File]struct{}{},
	}
}

// Serve takes over a seccomp listener and returns at once. The listener is
// closed when the last process under its filter has gone, or by Close.
func (s *Server) Serve(fd int) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.listeners == nil {
		unix.Close(fd)
		return
	}
	// The kernel then switches between the caller and this server on one CPU. It needs Linux 6.6.
	_ = unix.IoctlSetInt(fd, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	listener := os.NewFile(uintptr(fd), "seccomp listener")
	s.listeners[listener] = struct{}{}
	s.serving.Go(func() { s.serve(listener, fd) })
}

// Close closes every listener, and waits for the quick handlers. From then on, a trapped call fails with ENOSYS.
func (s *Server) Close() {
	s.mutex.Lock()
	wasOpen := s.listeners != nil
	s.listeners = nil
	s.mutex.Unlock()
	if !wasOpen {
		return
	}
	close(s.closed)
	_, _ = unix.Write(s.wake, []byte{0: 1, 7: 0})
	s.serving.Wait()
	unix.Close(s.wake)
}

// serve waits in the kernel, and not in Go's poller, which would double the time that a call takes.
func (s *Server) serve(listener *os.File, fd int) {
	defer s.forget(listener)
	for {
		call := &Call{listener: listener}
		err := s.receive(fd, &call.notification)
		if err != nil {
			return
		}
		if !s.handlers[call.Number()].mayBlock {
			call.Answer(s.handlers.handle(call))
			continue
		}
		select {
		case s.slots <- struct{}{}:
		case <-s.closed:
			return
		}
		go func() {
			call.Answer(s.handlers.handle(call))
			<-s.slots
		}()
	}
}

func (s *Server) forget(listener *os.File) {
	listener.Close()
	s.mutex.Lock()
	defer s.mutex.Unlock()
	delete(s.listeners, listener)
}

// receive waits for the next call. It returns io.EOF when no process is left under the filter,
// or the server is closed. It polls first, because neither of those ends the ioctl on every kernel.
func (s *Server) receive(fd int, into *notification) error {
	timeout := -1
	if s.wake < 0 {
		timeout = 100 // milliseconds
	}
	for {
		select {
		case <-s.closed:
			return io.EOF
		default:
		}
		polled := [2]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}, {Fd: int32(s.wake), Events: unix.POLLIN}}
		_, err := unix.Poll(polled[:], timeout)
		events := polled[0].Revents
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return err
		case events&unix.POLLHUP != 0:
			return io.EOF
		case events&unix.POLLIN == 0:
			continue
		}
		err = ioctl(uintptr(fd), unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(into))
		// ENOENT means that the caller was killed or interrupted after the poll.
		if !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
