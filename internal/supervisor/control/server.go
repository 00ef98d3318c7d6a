package control

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/filter"
	"github.com/carrel-sandbox/carrel/internal/fsutil"
)

// Supervisor is what a run does for its callers. Each function is called from many goroutines.
type Supervisor struct {
	Describe  func() Agent
	Footprint func() json.RawMessage
	// Stop returns when the run is over.
	Stop   func(grace time.Duration)
	Grant  func(Grant) error
	Revoke func(hosts ...string) error
	Admit  func(caller string, port uint16) (*net.TCPConn, error)
	Watch  func() Watcher
	// Session returns when the longer exchange is over.
	Session func(*net.UnixConn)
	// Publish returns the host's port.
	Publish func(ports string) (uint16, error)
	// ProfileFile returns the file that grants are saved to.
	ProfileFile func() (string, error)
}

// Server is one run's socket.
type Server struct {
	listener *net.UnixListener
	watchers watchers
	// changing is held for reading from a change until its reply. The change may be what lets the command end.
	changing sync.RWMutex
}

// Listen makes the run known. Callers wait until Serve.
func Listen(at Address) (*Server, error) {
	if err := prepare(); err != nil {
		return nil, err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: at.socket()})
	if err != nil {
		return nil, fmt.Errorf("cannot open the control socket: %w", err)
	}
	return &Server{listener: listener, watchers: watchers{ending: make(chan struct{})}}, nil
}

// Serve answers until Close.
func (s *Server) Serve(supervisor Supervisor) {
	for {
		conn, err := s.listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(10 * time.Millisecond) // out of descriptors
		} else if _, err := peerOf(conn); err != nil {
			conn.Close()
		} else {
			go supervisor.answer(conn, s)
		}
	}
}

// Close takes no more callers, replies to those that have changed the run, and sends those that watch their last update.
func (s *Server) Close() {
	s.listener.Close()
	s.changing.Lock()
	defer s.changing.Unlock()
	s.watchers.finish()
}

func (s Supervisor) answer(conn *net.UnixConn, server *Server) {
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(patience))
	var asked request
	if json.NewDecoder(io.LimitReader(conn, maxRequestSize)).Decode(&asked) != nil {
		return
	}
	// This process may have been stopped meanwhile. What the caller has given up on must not happen now.
	if time.Now().After(asked.Expires) || hasHungUp(conn) {
		return
	}
	if asked.Verb == grant || asked.Verb == revoke || asked.Verb == publish {
		server.changing.RLock()
		defer server.changing.RUnlock()
	}
	switch asked.Verb {
	case describe:
		send(conn, reply{Agent: s.Describe()}, nil)
	case footprint:
		send(conn, reply{Footprint: s.Footprint()}, nil)
	case grant:
		send(conn, outcome(s.Grant(asked.Grant)), nil)
	case revoke:
		send(conn, outcome(s.Revoke(asked.Hosts...)), nil)
	case stop:
		// First, as this process may end with the run.
		send(conn, reply{}, nil)
		s.Stop(asked.Grace)
	case watch:
		server.watchers.serve(conn, s.Watch)
	case publish:
		port, err := s.Publish(asked.Ports)
		send(conn, reply{Port: port, Error: outcome(err).Error}, nil)
	case profileFile:
		path, err := s.ProfileFile()
		send(conn, reply{Path: path, Error: outcome(err).Error}, nil)
	case session:
		s.startSession(conn)
	case dial:
		s.admit(conn, asked)
	default:
		send(conn, outcome(fmt.Errorf("the run's version of carrel does not know %q", asked.Verb)), nil)
	}
}

func hasHungUp(conn *net.UnixConn) (gone bool) {
	_ = fsutil.WithFD(conn, func(fd int) error {
		gone = fsutil.PendingEvents(fd, unix.POLLIN)&unix.POLLHUP != 0
		return nil
	})
	return gone
}

// admit hands the connection over, so that the bytes pass through one gateway only.
func (s Supervisor) admit(conn *net.UnixConn, asked request) {
	inside, err := s.Admit(asked.Caller, asked.Port)
	if err != nil {
		send(conn, outcome(err), nil)
		return
	}
	defer inside.Close()
	_ = fsutil.WithFD(inside, func(fd int) error {
		send(conn, reply{}, unix.UnixRights(fd))
		return nil
	})
}

func outcome(err error) reply {
	if err == nil {
		return reply{}
	}
	return reply{Error: err.Error(), NotAccepted: errors.Is(err, filter.ErrNotAccepted)}
}

// send has no one to tell of a failure.
func send(conn *net.UnixConn, r reply, rights []byte) {
	line, _ := json.Marshal(r)
	if n, _, err := conn.WriteMsgUnix(append(line, '\n'), rights, nil); err == nil && n < len(line) {
		_, _ = conn.Write(line[n:])
	}
}
