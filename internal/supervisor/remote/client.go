package remote

import (
	"encoding/json"
	"os"
	"syscall"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/fsutil"
)

// Process is the client's end of an exec. It is a backend.Job. Its methods are listed in the order of their use.
type Process struct {
	// Terminal is the master of the command's private terminal, if it has one. The caller closes it.
	Terminal *os.File

	channel *Channel
	// warn hears of the sandbox's warnings during the command.
	warn func(text string)
	last report
}

// Exec asks for a command. Unless it has a terminal, the supervisor goes on to start it.
func (c *Channel) Exec(command Command, warn func(string)) (*Process, error) {
	var fds []int
	hasTerminal := false
	for _, file := range command.Files {
		hasTerminal = hasTerminal || file.Source == backend.Terminal
		if file.Source == backend.FromHost {
			fds = append(fds, file.HostFD)
		}
	}
	if c.send(Request{Exec: &command}, fds...) != nil {
		return nil, ErrEnded
	}
	p := &Process{channel: c, warn: warn}
	if !hasTerminal {
		return p, nil
	}
	if err := p.receive(); err != nil {
		return nil, err
	}
	var err error
	p.Terminal, err = c.take("private terminal")
	return p, err
}

// receive reads up to the next report that is no warning, and returns its Failure.
func (p *Process) receive() error {
	for {
		p.last = report{}
		if p.channel.receive(&p.last) != nil {
			p.last = report{}
			return ErrEnded
		}
		if p.last.Failure != nil {
			return p.last.Failure
		}
		if p.last.Warning == nil {
			return nil
		}
		p.warn(string(p.last.Warning))
	}
}

// order has no one to tell of a failure. Next will say that the sandbox has ended.
func (p *Process) order(o order) { _ = p.channel.send(o) }

// Start returns once the command runs.
func (p *Process) Start() error {
	if p.Terminal != nil {
		p.order(order{Start: true})
	}
	return p.receive()
}

// Signal is as in backend.Job.
func (p *Process) Signal(signal syscall.Signal, to backend.Scope) {
	// A command without a terminal leads its own session, where the kernel would drop this signal.
	if signal == syscall.SIGTSTP && p.Terminal == nil {
		signal = syscall.SIGSTOP
	}
	p.order(order{Signal: signal, Scope: to})
}

// SetForeground is as in backend.Job.
func (p *Process) SetForeground(on bool) { p.order(order{Foreground: &on}) }

// WakeOnChange is as in backend.Job.
func (p *Process) WakeOnChange(on bool) { fsutil.ContinueOnInput(p.channel.conn, on) }

// Next is as in backend.Job.
func (p *Process) Next() syscall.WaitStatus {
	_ = p.receive() // Result returns it
	if p.last.Status == nil {
		return backend.Killed
	}
	return *p.last.Status
}

// Result stores what the supervisor has said of the command's end, once Next has returned that.
func (p *Process) Result(result any) error {
	switch {
	case p.last.Failure != nil:
		return p.last.Failure
	case p.last.Result == nil:
		return ErrEnded
	}
	return json.Unmarshal(p.last.Result, result)
}

// Keep hands the supervisor the pipes that processes in the background still write to, and closes them here.
func (p *Process) Keep(pipes []*os.File) {
	for _, pipe := range pipes {
		_ = p.channel.sendFile(order{Keep: true}, pipe) // if the sandbox has ended, so have its writers
		pipe.Close()
	}
}
