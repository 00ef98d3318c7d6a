package sandbox

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"syscall"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/supervisor/stdio"
	"github.com/carrel-sandbox/carrel/profiles"
)

// Cmd is a command to run in a sandbox of its own. It can be started once.
type Cmd struct {
	// Profile may be shared by many commands, and must not change while one of them starts.
	Profile *profiles.Profile
	// Args is the command and its arguments. The command is looked up on the PATH inside.
	Args []string
	// Env, Dir and Labels are as in Config.
	Env    []string
	Dir    string
	Labels map[string]string

	// Stdin, Stdout and Stderr are /dev/null if nil. A terminal is replaced by a private one.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// ExtraFiles are further descriptors for the command, by their number. There may be 249.
	ExtraFiles map[int]*os.File

	// StandIn makes the whole calling process the command's signal proxy, as the
	// command line is: signals to it go to the command for the rest of its life,
	// and it stops when the command stops.
	StandIn bool
	// Warn, Events, Ask, Trace and Observe are as in Config.
	Warn    func(text string)
	Events  func(Event)
	Ask     func(ctx context.Context, question Question) Answer
	Trace   bool
	Observe func(Access)
	// Err, if set, makes Start log a refused run and return it.
	Err error

	// only replaces the profile's choice of backends.
	only    *backend.Backend
	sandbox *Sandbox
}

// Command returns a Cmd that runs name with args under profile.
func Command(profile *profiles.Profile, name string, args ...string) *Cmd {
	return &Cmd{Profile: profile, Args: append([]string{name}, args...)}
}

func (c *Cmd) config() Config {
	return Config{
		Profile: c.Profile, Env: c.Env, Dir: c.Dir, Labels: c.Labels,
		Warn: c.Warn, Events: c.Events, Ask: c.Ask, Trace: c.Trace, Observe: c.Observe,
		refusal: c.Err, only: c.only,
	}
}

// Start returns once the command runs. If ctx ends first, everything inside is killed.
func (c *Cmd) Start(ctx context.Context) error {
	if c.sandbox != nil {
		return errors.New("the command was started before")
	}
	streams := standardStreams(c.Stdin, c.Stdout, c.Stderr)
	for _, number := range slices.Sorted(maps.Keys(c.ExtraFiles)) {
		streams = append(streams, stdio.Stream{Number: number, Reader: c.ExtraFiles[number]})
	}
	c.sandbox = newSandbox(ctx, c.config(), &mainCommand{args: c.Args, streams: streams, proxySignals: c.StandIn})
	return c.sandbox.start()
}

func standardStreams(stdin io.Reader, stdout, stderr io.Writer) []stdio.Stream {
	return []stdio.Stream{{Number: 0, Reader: stdin}, {Number: 1, Writer: stdout}, {Number: 2, Writer: stderr}}
}

// Wait waits until the command has ended and nothing of its sandbox is left. A
// command that fails is no error: see the Result.
func (c *Cmd) Wait() (Result, error) {
	if c.sandbox == nil {
		return Result{}, ErrNotRunning
	}
	return c.sandbox.Wait()
}

// Run is Start and Wait.
func (c *Cmd) Run(ctx context.Context) (Result, error) {
	if err := c.Start(ctx); err != nil {
		return Result{}, err
	}
	return c.Wait()
}

// Output is Run, and returns what the command wrote to its standard output.
func (c *Cmd) Output(ctx context.Context) ([]byte, Result, error) {
	return collectOutput(ctx, &c.Stdout, c.Run)
}

func collectOutput(
	ctx context.Context, stdout *io.Writer, run func(context.Context) (Result, error),
) ([]byte, Result, error) {
	if *stdout != nil {
		return nil, Result{}, errors.New("the command's Stdout is set already")
	}
	var output bytes.Buffer
	*stdout = &output
	result, err := run(ctx)
	return output.Bytes(), result, err
}

// Sandbox returns the command's sandbox, in which more commands can be started, or nil before Start.
func (c *Cmd) Sandbox() *Sandbox { return c.sandbox }

// Grant is as for a Sandbox.
func (c *Cmd) Grant(more Grant) error { return c.sandbox.Grant(more) }

// Revoke is as for a Sandbox.
func (c *Cmd) Revoke(hosts ...string) error { return c.sandbox.Revoke(hosts...) }

// SetHosts is as for a Sandbox.
func (c *Cmd) SetHosts(network profiles.Network) error { return c.sandbox.SetHosts(network) }

// Signal sends a signal to the command.
func (c *Cmd) Signal(signal syscall.Signal) error {
	return c.sandbox.whileRunning(func() error {
		c.sandbox.main.process.Signal(signal, backend.OnlyCommand)
		return nil
	})
}
