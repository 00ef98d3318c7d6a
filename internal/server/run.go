package server

import (
	"bytes"
	"context"

	"github.com/carrel-sandbox/carrel/sandbox"
)

// commandParams say what to run.
type commandParams struct {
	inSandbox
	Args    []string     `json:"args"`
	Command *string      `json:"command"`
	Cwd     string       `json:"cwd"`
	Env     variables    `json:"env"`
	Timeout milliseconds `json:"timeout_ms"`
	Trace   bool         `json:"trace"`
}

func (h *held) command(params commandParams) (*sandbox.Process, error) {
	args := params.Args
	if (len(args) == 0) == (params.Command == nil) {
		return nil, invalidParams("give either args, a list that is not empty, or command, a string for the shell")
	}
	if params.Command != nil {
		args = []string{"/bin/sh", "-c", *params.Command}
	}
	p := h.Command(args[0], args[1:]...)
	p.Dir = params.Cwd
	p.Trace = params.Trace
	var err error
	p.Env, err = params.Env.list()
	if err != nil {
		return nil, err
	}
	p.Timeout, err = params.Timeout.duration("timeout_ms")
	return p, err
}

type runParams struct {
	commandParams
	collecting
	Stdin *string `json:"stdin"`
	Data  []byte  `json:"data"`
}

func (p *runParams) setData(data []byte) { p.Data = data }

func (h *held) run(ctx context.Context, params runParams) (any, error) {
	p, err := h.command(params.commandParams)
	if err != nil {
		return nil, err
	}
	output, err := params.collector()
	if err != nil {
		return nil, err
	}
	stdin, err := (&input{params.Data, params.Stdin}).bytes()
	if err != nil {
		return nil, err
	}
	if len(stdin) > 0 {
		p.Stdin = bytes.NewReader(stdin)
	}
	p.Stdout = &output.Stdout
	p.Stderr = &output.Stderr
	result, err := p.Run(ctx)
	return output.Outcome(result, err, sandbox.Status(err))
}

const maxShells = 64

type shell struct {
	*sandbox.Shell
	commands fifo
}

type shellParams struct {
	inSandbox
	Shell string `json:"shell"`
}

type shellRunParams struct {
	shellParams
	collecting
	Command string       `json:"command"`
	Timeout milliseconds `json:"timeout_ms"`
}

type shellOutcome struct {
	Outcome
	Cwd string `json:"cwd"`
}

func (s *server) runInShell(r *request) (work, error) {
	var params shellRunParams
	if err := r.decode(&params); err != nil {
		return nil, err
	}
	output, err := params.collector()
	if err != nil {
		return nil, err
	}
	timeout, err := params.Timeout.duration("timeout_ms")
	if err != nil {
		return nil, err
	}
	h, err := s.find(params.Sandbox)
	if err != nil {
		return nil, err
	}
	sh, err := h.shell(params.Shell)
	if err != nil {
		return nil, err
	}
	return sh.commands.inTurn(func(ctx context.Context) (any, error) {
		command := sandbox.ShellCommand{Text: params.Command, Stdout: &output.Stdout, Stderr: &output.Stderr, Timeout: timeout}
		result, err := sh.Run(ctx, command)
		outcome, err := output.Outcome(result, err, sandbox.Status(err))
		return shellOutcome{outcome, sh.Dir()}, err
	}), nil
}

// shell returns the shell that has a name, and makes it if there is none.
func (h *held) shell(name string) (*shell, error) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if sh := h.shells[name]; sh != nil {
		return sh, nil
	}
	if len(h.shells) == maxShells {
		return nil, failure("busy", "the sandbox has 64 shells; free one with shell.reset")
	}
	if h.shells == nil {
		h.shells = map[string]*shell{}
	}
	h.shells[name] = &shell{Shell: h.NewShell()}
	return h.shells[name], nil
}

func (h *held) resetShell(_ context.Context, params shellParams) (any, error) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	delete(h.shells, params.Shell)
	return done{}, nil
}
