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

	mutex sync.Mutex
	// listeners is nil once the server is closed.
	listeners map[*os.File]struct{}
}

// NewServer returns a server without listeners. The handlers must not change afterwards.
func NewServer(handlers Handlers) *Server {
	return &Server{
		handlers:  handlers,
		slots:     make(chan struct{}, maxCalls),
		listeners: map[*os.File]struct{}{},
	}
}

// Serve takes over a seccomp listener and returns at once. The listener is
// closed when the last process under its filter has gone, or by Close.
func (s *Server) Serve(fd int) {
	_ = unix.SetNonblock(fd, true) // only so that closing the file interrupts the wait
	listener := os.NewFile(uintptr(fd), "seccomp listener")

	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.listeners == nil {
		listener.Close()
		return
	}
	s.listeners[listener] = struct{}{}
	go s.serve(listener)
}

// Close closes every listener. From then on, a trapped call fails with ENOSYS.
func (s *Server) Close() {
	s.mutex.Lock()
	listeners := s.listeners
	s.listeners = nil
	s.mutex.Unlock()

	for listener := range listeners {
		listener.Close()
	}
}

func (s *Server) serve(listener *os.File) {
	defer s.forget(listener)
	for {
		call, err := receive(listener)
		if err != nil {
			return
		}
		s.slots <- struct{}{}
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

// receive waits for the next call. It returns io.EOF when no process is left under the filter.
func receive(listener *os.File) (*Call, error) {
	raw, err := listener.SyscallConn()
	if err != nil {
		return nil, err
	}
	call := &Call{listener: listener}
	var receiveErr error
	waitErr := raw.Read(func(fd uintptr) (done bool) {
		receiveErr = receivePending(fd, &call.notification)
		return !errors.Is(receiveErr, unix.EAGAIN)
	})
	if waitErr != nil {
		return nil, waitErr
	}
	return call, receiveErr
}

// receivePending returns EAGAIN if no call is pending. It polls first, because
// the ioctl blocks whatever the descriptor's flags.
func receivePending(fd uintptr, into *notification) error {
	for {
		polled := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
		_, err := unix.Poll(polled, 0)
		events := polled[0].Revents
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return err
		case events&unix.POLLERR != 0:
			continue // a signal interrupted the kernel's wait for the filter's lock
		case events&unix.POLLHUP != 0:
			return io.EOF
		case events&unix.POLLIN == 0:
			return unix.EAGAIN
		}
		err = ioctl(fd, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(into))
		// ENOENT means that the caller was killed or interrupted after the poll.
		if !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
