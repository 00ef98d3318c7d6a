package sandbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/event"
	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/policy/environ"
	"github.com/carrel-sandbox/carrel/internal/policy/program"
)

// endedError says that a sandbox takes no more calls.
type endedError struct{}

func (endedError) Error() string { return "the sandbox has ended" }
func (endedError) Unwrap() error { return ErrNotRunning }

var errEnded = endedError{}

// callRequest is a later command, with its descriptors open already.
type callRequest struct {
	args []string
	// dir and env are as in Process.
	dir        string
	env        []string
	files      []backend.File
	foreground bool
	timeout    time.Duration
	trace      bool
}

// call is a later command from the sandbox's side. A Process and `carrel exec` both add their stdio to one.
type call struct {
	backend.Process
	sandbox *Sandbox
	id      uint64
	request callRequest
	lookup  program.Lookup
	program string
	// since is where the call's denials start.
	since event.Position
	// release lets the sandbox be idle again, and done lets it end.
	release, done func()

	// killing is held while the call is being killed. Once exited is set it can no longer be, so that
	// what it left in the background runs on.
	killing   sync.Mutex
	exited    bool
	killedFor error
	killErr   error
	// stopKillers cancels the timeout, and the killing at the end of the context.
	stopKillers []func() bool
}

// limitReached is why a call was killed, if that was not the end of its context.
type limitReached Reason

func (l limitReached) Error() string { return "the command went over its limit on " + string(l) }

// newCall prepares a command. The caller must then close it, or start it and, if that succeeds, finish it.
func (s *Sandbox) newCall(request callRequest) (*call, error) {
	c := &call{sandbox: s, id: s.calls.lastID.Add(1), request: request, since: s.events.Position()}
	var err error
	c.release, err = s.calls.use()
	if err != nil {
		return nil, err
	}
	c.done, err = s.calls.hold()
	if err != nil {
		c.release()
		return nil, err
	}
	if err := c.prepare(); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *call) prepare() error {
	s := c.sandbox
	if err := checkArgs(c.request.args); err != nil {
		return err
	}
	dir, err := s.absolute(c.request.dir)
	if err != nil {
		return err
	}
	env, err := withVariables(s.walls.env, c.request.env)
	if err != nil {
		return err
	}
	c.lookup = program.Lookup{Policy: s.now(), Dir: dir, Path: env["PATH"].Value, Inside: s.modeInside}
	var notice string
	c.program, notice, err = c.lookup.Find(c.request.args[0])
	if err != nil {
		return err
	}
	s.warn(notice)
	process, err := s.walls.box.NewProcess(backend.Command{
		ID: c.id, Dir: dir, Program: c.program, Args: c.request.args, Env: env.List(), Files: c.request.files,
		Foreground: c.request.foreground, Observed: s.walls.tracer.follow(c.request.trace),
		BeforeExec: s.walls.admit(c.id),
	})
	if errors.Is(err, backend.ErrDead) {
		return errEnded
	}
	if err != nil {
		return err
	}
	c.Process = process
	return nil
}

// absolute starts a path at the working directory, or for ~ at the home folder inside.
func (s *Sandbox) absolute(name string) (string, error) {
	switch {
	case strings.ContainsRune(name, 0):
		return "", fmt.Errorf("the path %q holds a NUL character", name)
	case path.IsAbs(name):
		return name, nil
	case name == "~" || strings.HasPrefix(name, "~/"):
		return s.walls.env["HOME"].Value + name[1:], nil
	}
	return fsutil.Join(s.walls.dir, name), nil
}

func withVariables(base environ.Environment, entries []string) (environ.Environment, error) {
	env := maps.Clone(base)
	for _, entry := range entries {
		name, value, hasValue := strings.Cut(entry, "=")
		if !hasValue || !environ.IsName(name) || strings.ContainsRune(value, 0) {
			return nil, fmt.Errorf("the variable %.40q must be written NAME=VALUE, with no NUL character", name)
		}
		env[name] = environ.Variable{Value: value}
	}
	return env, nil
}

// start returns once the command runs. If ctx ends before the command does, the call is killed.
func (c *call) start(ctx context.Context) error {
	s := c.sandbox
	s.events.Publish(event.Event{Kind: event.Exec, Target: c.request.args[0], Allowed: true})
	c.stopKillers = append(c.stopKillers, context.AfterFunc(ctx, func() { c.kill(context.Cause(ctx)) }))
	if c.request.timeout > 0 {
		timer := time.AfterFunc(c.request.timeout, func() { c.kill(limitReached(ReasonTime)) })
		c.stopKillers = append(c.stopKillers, timer.Stop)
	}
	err := c.Start()
	if errors.Is(err, backend.ErrDead) {
		err = errEnded
	}
	if refused, ok := errors.AsType[backend.ExecError](err); ok {
		err = c.lookup.ExplainExec(c.program, refused.Errno)
	}
	if err != nil {
		s.walls.commandEnded(c.id)
		c.close()
	}
	return err
}

// errKilled is the cause for Process.Kill, which is no error.
var errKilled = errors.New("the command was killed")

// kill ends the command and all that it has started, unless the command has exited.
func (c *call) kill(cause error) {
	c.killing.Lock()
	defer c.killing.Unlock()
	if !c.exited && c.killedFor == nil {
		c.killedFor = cause
		c.killErr = c.Kill()
	}
}

// finish takes the last status from Next. If the call was killed, nothing of it is left by then.
func (c *call) finish(status syscall.WaitStatus) (Result, error) {
	defer c.close()
	c.killing.Lock()
	c.exited = true
	c.killing.Unlock()

	result := resultOfStatus(status)
	err := c.killErr
	exceeded := c.sandbox.walls.commandEnded(c.id)
	if limit, ok := errors.AsType[limitReached](c.killedFor); ok {
		result = resultOfLimit(Reason(limit))
	} else if c.killedFor != nil && !errors.Is(c.killedFor, errKilled) {
		err = c.killedFor
	} else if exceeded != "" {
		result = resultOfLimit(exceeded)
	}
	c.sandbox.noteFileSize(result)
	result.Denials = c.sandbox.denialsSince(c.since)
	return result, err
}

func (c *call) close() {
	for _, stop := range c.stopKillers {
		stop()
	}
	if c.Process != nil {
		c.Close()
	}
	c.done()
	c.release()
}
