package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"

	"github.com/carrel-sandbox/carrel/filter"
	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/caller"
	"github.com/carrel-sandbox/carrel/internal/policy"
	"github.com/carrel-sandbox/carrel/internal/policy/program"
	"github.com/carrel-sandbox/carrel/internal/supervisor/limits"
	"github.com/carrel-sandbox/carrel/internal/supervisor/signals"
	"github.com/carrel-sandbox/carrel/internal/supervisor/stdio"
	"github.com/carrel-sandbox/carrel/internal/workspace/git"
	"github.com/carrel-sandbox/carrel/internal/workspace/private"
	"github.com/carrel-sandbox/carrel/internal/workspace/protected"
)

// run is one life of a sandbox. Each part is nil until start has got that far.
type run struct {
	cmd *Cmd
	recorder
	steering

	policy  *policy.Policy
	stdio   *stdio.Set
	command backend.Command
	backend *backend.Backend
	scratch private.Folder
	box     backend.Box
	gateway *filter.Gateway
	handles backend.Handles
	job     *signals.Job
	watch   *protected.Watch
	limiter *limits.Limiter

	// cancel kills the sandbox, for a cause that Wait then returns.
	cancel context.CancelCauseFunc
	ended  chan struct{}
	result Result
	err    error
}

func newRun(cmd *Cmd) *run { return &run{cmd: cmd, recorder: newRecorder(cmd)} }

func (r *run) start(ctx context.Context) error {
	ctx, r.cancel = context.WithCancelCause(ctx)
	r.fail = r.cancel
	if err := r.launch(ctx); err != nil {
		if lacksDescriptors(err) {
			err = fmt.Errorf("%w; raise ulimit -n", err)
		}
		r.cancel(nil)
		usage, _ := r.dismantle()
		r.recordRefusal(err, usage)
		return err
	}
	r.ended = make(chan struct{})
	r.serve()
	go r.follow(ctx)
	return nil
}

func (r *run) launch(ctx context.Context) error {
	choices, err := r.prepare()
	if err != nil {
		return err
	}
	if r.cmd.only != nil {
		err = r.build(r.cmd.only)
	} else {
		err = firstThatWorks(choices, r.cmd.Profile.Weak.On, r.build)
	}
	if err != nil {
		return err
	}
	if err := r.impose(); err != nil {
		return err
	}
	if r.stdio.Terminal != nil {
		if err := r.stdio.Terminal.Attach(r.handles.Terminal, r.box.SetForeground); err != nil {
			return fmt.Errorf("cannot set up the private terminal: %w", err)
		}
	}
	if r.recordStart(r.backend.Title() + r.holds()); ctx.Err() != nil {
		return context.Cause(ctx)
	}
	r.watch = protected.Start(r.policy.Files.Protected(), r.policy.Quarantine, r.hold(), r.recordFinding)
	r.setRunning(true)
	err = r.box.Start()
	if refused, ok := errors.AsType[backend.ExecError](err); ok {
		return program.Lookup{Policy: r.policy}.ExplainExec(r.command.Program, refused.Errno)
	} else if err == nil {
		r.startLimits()
		r.stdio.Start()
	}
	return err
}

func (r *run) hold() protected.Hold {
	switch {
	case r.backend.OnlyReports:
		return protected.Unheld
	case r.policy.Plan.Nested:
		return protected.MostlyHeld
	}
	return protected.Held
}

// prepare does what is the same for every backend.
func (r *run) prepare() (choices []*backend.Backend, err error) {
	c := r.cmd
	if choices, r.policy, err = c.resolve(); err != nil {
		return nil, err
	}
	if len(c.Args) == 0 || slices.ContainsFunc(c.Args, func(arg string) bool { return strings.Contains(arg, "\x00") }) {
		return nil, errors.New("a sandbox needs a command, with no NUL character in its arguments")
	}
	if err := r.openLog(r.policy.Name, r.policy.Log); err != nil {
		return nil, err
	}
	if err := r.policy.Inspection.Check(r.policy.Hosts); err != nil {
		return nil, err
	}
	r.warn(r.policy.SecretWarnings()...)
	path, notice, err := program.Lookup{Policy: r.policy}.Find(c.Args[0])
	if err != nil {
		return nil, err
	}
	r.warn(append(r.policy.Files.Warnings(), notice)...)
	if r.stdio, err = stdio.Open(c.streams(), r.passable, r.policy.Plan.Nested); err != nil {
		return nil, err
	}
	tty := r.stdio.Terminal
	if r.job = signals.New(tty); len(r.policy.Plan.Guards)+len(r.policy.Limits) > 0 {
		r.job.Guard()
	}
	r.command = backend.Command{
		Program: path, Args: c.Args, Files: r.stdio.Files, Foreground: tty != nil && tty.StartsInForeground(), Ignored: signals.Ignored(),
	}
	return choices, nil
}

func (c *Cmd) resolve() ([]*backend.Backend, *policy.Policy, error) {
	if c.Err != nil {
		return nil, nil, c.Err
	} else if c.Profile == nil {
		return nil, nil, errors.New("a sandbox needs a profile")
	}
	choices, err := candidates(c.Profile)
	if err != nil {
		return nil, nil, err
	}
	p, err := policy.Resolve(c.Profile, caller.New(c.Env, c.Dir), systemOf(choices[0]))
	return choices, p, err
}

func (c *Cmd) streams() []stdio.Stream {
	streams := []stdio.Stream{{Number: 0, Reader: c.Stdin}, {Number: 1, Writer: c.Stdout}, {Number: 2, Writer: c.Stderr}}
	for _, number := range slices.Sorted(maps.Keys(c.ExtraFiles)) {
		streams = append(streams, stdio.Stream{Number: number, Reader: c.ExtraFiles[number]})
	}
	return streams
}

func (r *run) passable(path string) bool { return path != "" && r.policy.Files.Write(path).Allowed }

func (r *run) follow(ctx context.Context) {
	defer close(r.ended)
	defer r.cancel(nil)
	stopKiller := context.AfterFunc(ctx, r.box.Kill)
	status := r.job.Wait(r.box)
	stopKiller()
	breach := r.stopLimits()
	usage, err := r.dismantle()
	r.job.End(status)
	if r.result.ExitCode, r.result.Reason = status.ExitStatus(), ReasonExit; status.Signaled() {
		r.result.ExitCode, r.result.Reason, r.result.Signal = 128+int(status.Signal()), ReasonSignal, status.Signal()
	}
	r.blameLimit(breach)
	// git push -u says that it could not write, and succeeds all the same.
	if words := strings.Fields(strings.Join(r.cmd.Args, " ")); r.result.ExitCode != 0 || slices.Contains(words, "push") {
		for _, config := range r.watch.ConfigsInTheWay() {
			r.warn(fmt.Sprintf("%s is protected; if git could not write it, add %q to filesystem.unprotect", config, git.ConfigName))
		}
	}
	r.mutex.Lock() // an observer may be ending still
	r.result.Denials = slices.Clone(r.denials)
	r.mutex.Unlock()
	r.err = cmp.Or(context.Cause(ctx), err)
	r.err = cmp.Or(r.err, r.recordExit(r.result, r.err, usage))
}

// dismantle undoes as much as launch has done.
func (r *run) dismantle() (syscall.Rusage, error) {
	r.endSteering()
	usage, err := r.closeBox()
	if r.stdio != nil {
		err = cmp.Or(r.stdio.Close(), err)
	}
	r.handles.Terminal.Close()
	if r.watch != nil {
		r.watch.Close()
	}
	for _, watch := range r.laterWatches {
		watch.Close()
	}
	return usage, err
}
