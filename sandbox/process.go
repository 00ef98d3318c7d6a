package sandbox

import (
	"cmp"
	"context"
	"errors"
	"io"
	"syscall"
	"time"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/supervisor/signals"
	"github.com/carrel-sandbox/carrel/internal/supervisor/stdio"
)

// Process is a command to run in a Sandbox. It can be started once.
type Process struct {
	// Args is the command and its arguments. The command is looked up on the PATH inside.
	Args []string
	// Dir is a path inside. It starts at the sandbox's working directory.
	Dir string
	// Env holds NAME=VALUE entries, which are added to the sandbox's variables.
	Env []string

	// Stdin, Stdout and Stderr are /dev/null if nil. The command gets pipes,
	// and in place of a terminal a private one.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Terminal, if set, gives the command a new terminal of that size. Stdin is then its keyboard and Stdout its screen.
	Terminal *WindowSize
	// Timeout, if set, kills the command and all that it has started. The Result then has StatusTimedOut.
	Timeout time.Duration
	// Trace adds the files that the command was refused to the log and the Result.
	Trace bool

	sandbox *Sandbox
	// extra are further descriptors, for a Shell.
	extra []stdio.Stream
	stdio *stdio.Set
	call  *call

	ended  chan struct{}
	result Result
	err    error
}

// WindowSize is the size of a terminal, in characters.
type WindowSize struct{ Rows, Columns uint16 }

// Command returns a Process that runs name with args in the sandbox.
func (s *Sandbox) Command(name string, args ...string) *Process {
	return &Process{sandbox: s, Args: append([]string{name}, args...)}
}

// Start returns once the command runs. If ctx ends before the command does,
// the command and all that it has started are killed, and nothing else.
func (p *Process) Start(ctx context.Context) (err error) {
	switch {
	case p.sandbox == nil:
		return errors.New("a Process must come from Sandbox.Command")
	case p.stdio != nil:
		return errors.New("the command was started before")
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	p.stdio, err = p.openStdio()
	if err != nil {
		return explainShortage(err)
	}
	if err := p.launch(ctx); err != nil {
		_ = p.stdio.Close()
		return explainShortage(err)
	}
	p.stdio.Start()
	p.ended = make(chan struct{})
	go p.follow()
	return nil
}

func (p *Process) openStdio() (*stdio.Set, error) {
	if p.Terminal != nil {
		return stdio.OpenVirtual(p.Stdin, p.Stdout, p.Terminal.Rows, p.Terminal.Columns), nil
	}
	streams := append(standardStreams(p.Stdin, p.Stdout, p.Stderr), p.extra...)
	return stdio.Open(streams, stdio.Rules{OnlyPipes: true})
}

func (p *Process) launch(ctx context.Context) (err error) {
	p.call, err = p.sandbox.newCall(callRequest{
		args: p.Args, dir: p.Dir, env: p.Env, files: p.stdio.Files,
		foreground: p.stdio.StartsInForeground(), timeout: p.Timeout, trace: p.Trace,
	})
	if err != nil {
		return err
	}
	if err := p.stdio.Attach(p.call.Terminal(), p.call.SetForeground); err != nil {
		p.call.close()
		return err
	}
	return p.call.start(ctx)
}

func (p *Process) follow() {
	defer close(p.ended)
	status := signals.New(p.stdio.Terminal).Wait(p.call)
	result, err := p.call.finish(status)
	stillOpen, outputErr := p.stdio.Finish()
	p.sandbox.calls.discard(stillOpen)
	p.result = result
	p.err = cmp.Or(err, outputErr)
}

// Wait waits until the command has exited, and its output so far has been written.
// What it left in the background runs on, and its later output is dropped.
// A command that fails is no error: see the Result.
func (p *Process) Wait() (Result, error) {
	if p.ended == nil {
		return Result{}, ErrNotRunning
	}
	<-p.ended
	return p.result, p.err
}

// Run is Start and Wait.
func (p *Process) Run(ctx context.Context) (Result, error) {
	if err := p.Start(ctx); err != nil {
		return Result{}, err
	}
	return p.Wait()
}

// Output is Run, and returns what the command wrote to its standard output.
func (p *Process) Output(ctx context.Context) ([]byte, Result, error) {
	return collectOutput(ctx, &p.Stdout, p.Run)
}

func (p *Process) whileRunning(act func() error) error {
	if p.ended == nil {
		return ErrNotRunning
	}
	select {
	case <-p.ended:
		return ErrNotRunning
	default:
		return act()
	}
}

// Signal sends a signal to the command's process group.
func (p *Process) Signal(signal syscall.Signal) error {
	return p.whileRunning(func() error {
		p.call.Signal(signal, backend.Group)
		return nil
	})
}

// Kill kills the command and all that it has started, even what has left its process group or session.
func (p *Process) Kill() error {
	return p.whileRunning(func() error {
		p.call.kill(errKilled)
		return nil
	})
}

// Resize changes the size of the command's Terminal.
func (p *Process) Resize(size WindowSize) error {
	return p.whileRunning(func() error { return p.stdio.Resize(size.Rows, size.Columns) })
}
