package pid1

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/linux/forkexec"
)

// SocketKind is the domain and type of a socket.
type SocketKind struct{ Domain, Type int }

// Process is a running init. It has the methods of backend.Box that do not
// depend on the kind of wall.
type Process struct {
	control line
	ends    [2]int
	// state explains a failure. It is nil once the command has started, and for an init that is no fork.
	state *state

	// socketMutex keeps each request with its reply.
	socketMutex sync.Mutex
	sockets     line
	// early are the sockets that init makes unasked, and spare those received but not yet wanted.
	early []SocketKind
	spare []madeSocket

	// lifeMutex keeps Kill from hitting a pid that was reaped and used again.
	lifeMutex sync.Mutex
	pid       int
	// killable means that the child is the pid 1 whose death ends all the rest.
	killable bool
	status   syscall.WaitStatus
	usage    syscall.Rusage
}

type madeSocket struct {
	SocketKind
	fd  int
	err error
}

// NewProcess opens the lines to an init that is yet to start, and returns init's
// ends of them. That init will make the early sockets before anything else.
func NewProcess(early []SocketKind) (*Process, [2]int, error) {
	p := &Process{early: early, ends: [2]int{-1, -1}}
	var err error
	if p.control, p.ends[0], err = newLine(); err == nil {
		p.sockets, p.ends[1], err = newLine()
	}
	for i := 0; i < len(early) && err == nil; i++ {
		err = p.sockets.send(early[i].request())
	}
	if err != nil {
		p.Close()
	}
	return p, p.ends, err
}

// Fork starts init as a fork of this process, in new namespaces.
func (p *Process) Fork(program *Program, namespaces uintptr) error {
	program.closeOthers()
	program.hideSupervisorArguments()
	program.watchChildren()
	program.finish()
	p.state = program.state
	p.state.forked, p.state.alone = true, p.state.alone || namespaces&unix.CLONE_NEWPID != 0
	p.killable = namespaces&unix.CLONE_NEWPID != 0
	var pid int
	var errno syscall.Errno
	s := p.state
	forkexec.Lean(func(wholeHeap bool) {
		s.lends = hasVfork && wholeHeap
		pid, errno = s.fork(namespaces, len(p.early))
	}, s.prologue, s.setup, s.launch, s.epilogue)
	runtime.KeepAlive(program)
	if errno != 0 {
		return &forkexec.Error{Purpose: forkexec.Purpose{Action: "make the sandbox's namespaces"}, Trap: unix.SYS_CLONE, Errno: errno}
	}
	p.Started(pid)
	return nil
}

// Started notes the child that is init, or that lives as long as init does.
func (p *Process) Started(pid int) {
	p.pid = pid
	closeAll(p.ends[:])
	p.ends = [2]int{-1, -1}
}

func (k SocketKind) request() message { return message{makeSocket, int32(k.Domain), int32(k.Type)} }

// Socket returns a new socket of init's network namespace.
func (p *Process) Socket(domain, kind int) (int, error) {
	p.socketMutex.Lock()
	defer p.socketMutex.Unlock()
	want := SocketKind{domain, kind}
	for {
		if i := slices.IndexFunc(p.spare, func(s madeSocket) bool { return s.SocketKind == want }); i >= 0 {
			made := p.spare[i]
			p.spare = slices.Delete(p.spare, i, i+1)
			return made.fd, made.err
		}
		if len(p.early) == 0 {
			if err := p.sockets.send(want.request()); err != nil {
				return -1, err
			}
			p.early = []SocketKind{want}
		}
		p.spare = append(p.spare, p.receiveSocket(p.early[0]))
		p.early = p.early[1:]
	}
}

func (p *Process) receiveSocket(kind SocketKind) madeSocket {
	reply, fds, err := p.sockets.receive()
	switch {
	case err != nil:
		return madeSocket{kind, -1, err}
	case len(fds) == 0:
		return madeSocket{kind, -1, syscall.Errno(reply.a)}
	}
	return madeSocket{kind, fds[0], nil}
}

// Ready waits for the end of Setup, and returns the descriptors that were handed over.
func (p *Process) Ready() ([]int, error) { return p.expect(ready) }

// Pid returns init's pid, between Ready and Start.
func (p *Process) Pid() int { return p.control.sender }

// Start runs the command.
func (p *Process) Start() error { return p.StartWith(nil) }

// StartWith is Start for a program that uses Listen.
func (p *Process) StartWith(take func(fd int)) error {
	defer func() { p.state = nil }()
	_ = p.control.send(message{kind: start}) // if init is gone, expect says why
	if take != nil {
		fds, err := p.expect(launching)
		if errors.Is(err, unix.EBUSY) {
			return fmt.Errorf("%w; something around carrel holds the one seccomp listener, as WSL2 does: do without --trace and the landlock backend", err)
		} else if err != nil {
			return err
		}
		take(fds[0])
	}
	_, err := p.expect(started)
	return err
}

func (p *Process) expect(want kind) ([]int, error) {
	m, fds, err := p.control.receive()
	errno := syscall.Errno(m.b)
	switch {
	case errors.Is(err, io.EOF):
		return nil, p.whyGone()
	case err != nil:
		return nil, fmt.Errorf("cannot hear from the sandbox's init: %w", err)
	case m.kind == want:
		return fds, nil
	case m.kind == launchFailed && p.state == nil:
		return nil, backend.ExecError{Errno: errno}
	case m.kind == setupFailed:
		return nil, p.state.setup.Failure(int(m.a), errno)
	case m.kind == launchFailed:
		if failure := p.state.launch.Failure(int(m.a), errno); failure.Trap != unix.SYS_EXECVE {
			return nil, failure
		}
		return nil, backend.ExecError{Errno: errno}
	}
	return nil, fmt.Errorf("cannot start a process: %w", errno)
}

func (p *Process) whyGone() error {
	if p.reap(); p.status.Signaled() {
		return fmt.Errorf("the sandbox's init was ended by a signal: %v", p.status.Signal())
	}
	errno := syscall.Errno(p.status.ExitStatus())
	if errno == unix.EBADF {
		errno = unix.EMFILE // that is how dup3 refuses a number past the limit
	}
	return fmt.Errorf("the sandbox's init ended early: %w", errno)
}

// Signal passes a signal in. If the command has ended, there is no one to get it.
func (p *Process) Signal(number syscall.Signal, to backend.Scope) {
	_ = p.control.send(message{signal, int32(number), int32(to)})
}

// SetForeground gives the private terminal to the command, or takes it away.
func (p *Process) SetForeground(on bool) {
	m := message{kind: setForeground}
	if on {
		m.a = 1
	}
	_ = p.control.send(m)
}

// WakeOnChange has init's next word continue this process.
func (p *Process) WakeOnChange(on bool) {
	// At worst the job stays stopped until its shell continues it.
	_ = fsutil.WithFD(p.control, func(fd int) error {
		flags := unix.O_NONBLOCK
		if on {
			flags |= unix.O_ASYNC
		}
		for _, setting := range [][2]int{{unix.F_SETOWN, unix.Getpid()}, {unix.F_SETSIG, int(unix.SIGCONT)}, {unix.F_SETFL, flags}} {
			_, _ = unix.FcntlInt(uintptr(fd), setting[0], setting[1])
		}
		return nil
	})
}

// Next waits until the command stops, goes on or ends. If init dies first, the kernel kills the command.
func (p *Process) Next() syscall.WaitStatus {
	if m, _, err := p.control.receive(); err == nil && m.kind == changed {
		return syscall.WaitStatus(m.a)
	}
	return syscall.WaitStatus(unix.SIGKILL)
}

// Kill ends init, and so everything inside.
func (p *Process) Kill() {
	p.lifeMutex.Lock()
	defer p.lifeMutex.Unlock()
	if p.pid > 0 && p.killable {
		_ = unix.Kill(p.pid, unix.SIGKILL)
	} else if p.pid > 0 {
		_ = p.control.send(message{kind: quit})
		_ = unix.Kill(p.pid, unix.SIGCONT) // where signals cross, the command can stop init
	}
}

// reap returns once the kernel has ended every process of init's namespace.
func (p *Process) reap() {
	p.lifeMutex.Lock()
	pid := p.pid
	p.pid = 0
	p.lifeMutex.Unlock()
	if pid > 0 {
		p.status, _ = forkexec.Reap(pid, &p.usage)
	}
}

// Close kills what is left and waits for it.
func (p *Process) Close() syscall.Rusage {
	p.Kill()
	p.control.Close()
	p.sockets.Close()
	closeAll(p.ends[:])
	p.ends = [2]int{-1, -1}
	p.reap()
	p.socketMutex.Lock()
	defer p.socketMutex.Unlock()
	for _, made := range p.spare {
		if made.err == nil {
			unix.Close(made.fd)
		}
	}
	p.spare = nil
	return p.usage
}
