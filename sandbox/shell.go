package sandbox

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/carrel-sandbox/carrel/internal/supervisor/shell"
	"github.com/carrel-sandbox/carrel/internal/supervisor/stdio"
	"github.com/carrel-sandbox/carrel/internal/textutil"
)

// Shell runs commands one after the other, and keeps the working directory, variables, functions,
// aliases and options between them. It uses bash, or else sh, which keeps no functions or aliases.
// A command that is killed, as by its timeout, leaves the state as it was before.
type Shell struct {
	sandbox *Sandbox
	// turn is held while a command runs.
	turn sync.Mutex

	mutex sync.Mutex
	state shell.State
}

// ShellCommand is one command for a Shell. Its standard input is empty.
type ShellCommand struct {
	Text string
	// These are as in Process.
	Stdout, Stderr io.Writer
	Timeout        time.Duration
}

// NewShell returns a shell that starts in the working directory. It holds no process, and needs no closing.
func (s *Sandbox) NewShell() *Shell { return &Shell{sandbox: s} }

// Dir returns the shell's working directory. The sandbox's commands can choose it.
func (sh *Shell) Dir() string { return cmp.Or(sh.currentState().Dir, sh.sandbox.Workdir()) }

func (sh *Shell) currentState() shell.State {
	sh.mutex.Lock()
	defer sh.mutex.Unlock()
	return sh.state
}

// Run is as Process.Run.
func (sh *Shell) Run(ctx context.Context, command ShellCommand) (Result, error) {
	if strings.ContainsRune(command.Text, 0) {
		return Result{}, errors.New("a shell command cannot hold a NUL character")
	}
	sh.turn.Lock()
	defer sh.turn.Unlock()
	result, err := sh.run(ctx, shell.Bash(), command)
	if errors.Is(err, ErrNotFound) {
		return sh.run(ctx, shell.POSIX(), command)
	}
	return result, err
}

func (sh *Shell) run(ctx context.Context, dialect shell.Dialect, command ShellCommand) (Result, error) {
	s := sh.sandbox
	input := dialect.Input(sh.currentState(), slices.Collect(maps.Keys(s.walls.env)), command.Text)
	saved := &textutil.Capped{Limit: shell.MaxState}
	process := &Process{
		sandbox: s, Args: dialect.Args, Stdout: command.Stdout, Stderr: command.Stderr, Timeout: command.Timeout,
		extra: []stdio.Stream{{Number: dialect.In, Reader: strings.NewReader(input)}, {Number: dialect.Out, Writer: saved}},
	}
	result, err := process.Run(ctx)
	if state, isWhole := shell.Parse(saved.Data); isWhole {
		sh.mutex.Lock()
		defer sh.mutex.Unlock()
		sh.state = state
	} else if saved.Truncated {
		s.warn("a shell's variables and functions take more than 8 MiB, so its last command's changes were not kept")
	}
	return result, err
}
