package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"sync"

	"github.com/carrel-sandbox/carrel/profiles"
	"github.com/carrel-sandbox/carrel/sandbox"
)

// thread is one conversation: an agent in a sandbox, which answers each line with a line.
type thread struct {
	cmd  *sandbox.Cmd
	kill context.CancelFunc
	// turn is held from a message to its answer.
	turn    sync.Mutex
	input   *os.File
	answers *bufio.Scanner
	// blocked is bounded, since the agent decides how much there is.
	blocked chan string
	// ended is closed once result is set.
	ended  chan struct{}
	result sandbox.Result
}

type reply struct {
	Answer  string   `json:"answer"`
	Blocked []string `json:"blocked,omitempty"`
	// Ended says why, if the sandbox is gone. The next message starts another.
	Ended sandbox.Reason `json:"ended,omitempty"`
}

func profileFor(id, workspace string) *profiles.Profile {
	return &profiles.Profile{
		Name:       profiles.Text{Value: id},
		Workdir:    profiles.Text{Value: workspace},
		Filesystem: profiles.Filesystem{Write: []profiles.Path{{Path: "."}}},
		Limits:     profiles.Limits{Memory: profiles.Text{Value: "512MiB"}, Time: profiles.Text{Value: "1h"}},
	}
}

func startThread(id, workspace string, agent []string) (*thread, error) {
	if err := os.MkdirAll(workspace, 0o700); err != nil {
		return nil, err
	}
	stdin, input, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdin.Close()
	output, stdout, err := os.Pipe()
	if err != nil {
		input.Close()
		return nil, err
	}
	t := &thread{input: input, answers: bufio.NewScanner(output), blocked: make(chan string, 100), ended: make(chan struct{})}
	t.answers.Buffer(nil, maxLine)
	t.cmd = sandbox.Command(profileFor(id, workspace), agent[0], agent[1:]...)
	t.cmd.Stdin, t.cmd.Stdout, t.cmd.Events = stdin, stdout, t.hear

	var ctx context.Context
	ctx, t.kill = context.WithCancel(context.Background())
	// Once no answer is being read, output is closed too.
	release := func() {
		t.kill()
		input.Close()
		stdout.Close()
		t.turn.Lock()
		defer t.turn.Unlock()
		output.Close()
	}
	if err := t.cmd.Start(ctx); err != nil {
		release()
		return nil, err
	}
	go func() {
		t.result, _ = t.cmd.Wait() // the error of a kill says no more than the reason
		close(t.ended)
		release()
	}()
	return t, nil
}

// hear must not wait, or a refusal could reach the agent before it is noted here.
func (t *thread) hear(event sandbox.Event) {
	if !event.Allowed && event.Kind != "exit" {
		select {
		case t.blocked <- event.Kind + " " + event.Target:
		default:
		}
	}
}

// ask ends the sandbox if ctx ends first: a late answer would be taken for the next.
func (t *thread) ask(ctx context.Context, message string) (r reply) {
	t.turn.Lock()
	defer t.turn.Unlock()
	defer context.AfterFunc(ctx, t.kill)()
	if _, err := fmt.Fprintln(t.input, message); err == nil && t.answers.Scan() {
		r.Answer = t.answers.Text()
	} else {
		t.end()
		r.Ended = t.result.Reason
	}
	for len(t.blocked) > 0 {
		r.Blocked = append(r.Blocked, <-t.blocked)
	}
	return r
}

func (t *thread) end() {
	t.kill()
	<-t.ended
}

func (t *thread) hasEnded() bool {
	select {
	case <-t.ended:
		return true
	default:
		return false
	}
}
