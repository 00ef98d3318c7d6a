package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/sandbox"
)

const maxProcesses = 4096

// process is a command from process.start, which later requests name by its number.
type process struct {
	*sandbox.Process
	held   *held
	number int
	output *output
	// stdin is nil if the command has no input.
	stdin  *io.PipeWriter
	writes fifo
	ended  chan struct{}
}

func (s *server) findProcess(target ofProcess) (*process, error) {
	h, err := s.find(target.Sandbox)
	if err != nil {
		return nil, err
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if p := h.processes[target.Process]; p != nil {
		return p, nil
	}
	return nil, failure("ended", fmt.Sprintf("the sandbox has no process %d, or it was released", target.Process))
}

type windowSize struct {
	Rows    uint16 `json:"rows"`
	Columns uint16 `json:"columns"`
}

type startProcessParams struct {
	commandParams
	Stdin    bool        `json:"stdin"`
	Terminal *windowSize `json:"terminal"`
	Overflow string      `json:"overflow"`
}

func (h *held) startProcess(request context.Context, params startProcessParams) (any, error) {
	if params.Overflow != "" && params.Overflow != "wait" && params.Overflow != "drop" {
		return nil, invalidParams(`overflow must be "wait" or "drop"`)
	}
	command, err := h.command(params.commandParams)
	if err != nil {
		return nil, err
	}
	p := &process{Process: command, held: h, output: newOutput(params.Overflow == "drop"), ended: make(chan struct{})}
	command.Stdout = stream{p.output, "stdout"}
	command.Stderr = stream{p.output, "stderr"}
	command.Terminal = (*sandbox.WindowSize)(params.Terminal)
	fromClient, stdin := io.Pipe()
	if params.Stdin || params.Terminal != nil {
		command.Stdin = fromClient
		p.stdin = stdin
	}
	// The request can be cancelled only until it is answered. The command lives on.
	ctx, cancel := context.WithCancelCause(context.Background())
	stop := context.AfterFunc(request, func() { cancel(context.Cause(request)) })
	if err := command.Start(ctx); err != nil {
		stop()
		cancel(nil)
		return nil, err
	}
	go func() {
		defer close(p.ended)
		defer cancel(nil)
		_, _ = command.Wait() // process.wait returns it
		fromClient.CloseWithError(errInputClosed)
		p.output.end()
	}()
	err = context.Cause(request)
	if stop() {
		err = h.add(p)
	}
	if err != nil {
		p.discard()
		return nil, err
	}
	return map[string]int{"process": p.number}, nil
}

func (h *held) add(p *process) error {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.isReleased {
		return sandbox.ErrNotRunning
	}
	if len(h.processes) == maxProcesses {
		return failure("busy", "the sandbox has 4096 processes; free those that have ended with process.release")
	}
	if h.processes == nil {
		h.processes = map[int]*process{}
	}
	h.lastProcess++
	p.number = h.lastProcess
	h.processes[p.number] = p
	return nil
}

// releaseAll takes no more processes, and lets the present ones end though no one reads their output.
// It is for a sandbox that has ended. The reads and waits that are under way still get their answers.
func (h *held) releaseAll() {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.isReleased = true
	for _, p := range h.processes {
		p.output.stopWaiting()
	}
}

// discard kills the command if it still runs, and waits for that.
func (p *process) discard() {
	p.output.stopWaiting()
	_ = p.Kill() // it may have ended
	<-p.ended
}

func (p *process) release(context.Context, ofProcess) (any, error) {
	p.discard()
	p.held.mutex.Lock()
	defer p.held.mutex.Unlock()
	delete(p.held.processes, p.number)
	return done{}, nil
}

func (p *process) read(ctx context.Context, _ ofProcess) (any, error) { return p.output.take(ctx) }

type waitResult struct {
	Status  int      `json:"status"`
	Reason  string   `json:"reason"`
	Denials []Denial `json:"denials"`
}

func (p *process) wait(ctx context.Context, _ ofProcess) (any, error) {
	select {
	case <-p.ended:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	result, err := p.Wait()
	return waitResult{result.ExitCode, string(result.Reason), denialsOf(result)}, err
}

// kill is no error for a command that has ended, since the client cannot know that.
func (p *process) kill(context.Context, ofProcess) (any, error) {
	if err := p.Kill(); !errors.Is(err, sandbox.ErrNotRunning) {
		return done{}, err
	}
	return done{}, nil
}

type signalParams struct {
	ofProcess
	Signal string `json:"signal"`
}

func (p *process) signal(_ context.Context, params signalParams) (any, error) {
	signal := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(params.Signal), "SIG"))
	if signal == 0 {
		return nil, invalidParams("%.40q is not the name of a signal, such as SIGINT", params.Signal)
	}
	return done{}, p.Signal(signal)
}

type resizeParams struct {
	ofProcess
	windowSize
}

func (p *process) resize(_ context.Context, params resizeParams) (any, error) {
	return done{}, p.Resize(sandbox.WindowSize(params.windowSize))
}

type writeParams struct {
	ofProcess
	input
	Close bool `json:"close"`
}

var errInputClosed = failure("ended", "the command's input is closed")

func (s *server) writeToProcess(r *request) (work, error) {
	var params writeParams
	if err := r.decode(&params); err != nil {
		return nil, err
	}
	data, err := params.bytes()
	if err != nil {
		return nil, err
	}
	p, err := s.findProcess(params.ofProcess)
	if err != nil {
		return nil, err
	}
	if p.stdin == nil {
		return nil, invalidParams("the command has no input; start it with stdin set to true")
	}
	return p.writes.inTurn(func(ctx context.Context) (any, error) { return done{}, p.write(ctx, data, params.Close) }), nil
}

func (p *process) write(ctx context.Context, data []byte, thenClose bool) error {
	// Some of the bytes may have been taken, so after a cancellation no more can follow.
	stop := context.AfterFunc(ctx, func() { p.stdin.Close() })
	defer stop()
	if thenClose && p.Terminal != nil {
		const endOfFile = 4 // Ctrl-D
		data = append(data, endOfFile)
	}
	if len(data) > 0 {
		if _, err := p.stdin.Write(data); err != nil {
			return cmp.Or(context.Cause(ctx), error(errInputClosed))
		}
	}
	if thenClose && p.Terminal == nil {
		p.stdin.Close()
	}
	return nil
}
