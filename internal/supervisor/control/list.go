package control

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/carrel-sandbox/carrel/internal/fanout"
)

// listWait is how long a listing waits for a run's answer.
const listWait = 3 * time.Second

// Running returns the addresses of this user's runs, by name. Some may be gone by now.
func Running() ([]Address, error) {
	// Twice, as the kernel's list can skip an entry while others come and go.
	first, err := addresses()
	if err != nil {
		return nil, err
	}
	second, err := addresses()
	return sorted(append(first, second...)), err
}

// List describes each of this user's runs.
func List(ctx context.Context) ([]Agent, error) {
	all, err := Running()
	agents := make([]Agent, len(all))
	failures := make([]error, len(all))
	AskEach(ctx, all, listWait, func(ctx context.Context, i int) { agents[i], failures[i] = all[i].describe(ctx) })
	failures = slices.DeleteFunc(failures, func(err error) bool { return errors.Is(err, ErrGone) })
	agents = slices.DeleteFunc(agents, func(a Agent) bool { return a.Run == "" })
	return agents, errors.Join(append(failures, err)...)
}

// AskEach calls ask with the index of each run, for many at once. The context of each call ends after wait.
func AskEach(ctx context.Context, runs []Address, wait time.Duration, ask func(ctx context.Context, i int)) {
	const atOnce = 64
	fanout.Each(runs, atOnce, func(i int, _ Address) {
		ctx, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		ask(ctx, i)
	})
}

func (a Address) describe(ctx context.Context) (Agent, error) {
	line, err := a.Open()
	if err != nil {
		return Agent{}, err
	}
	answer, err := line.askOnce(ctx, request{Verb: describe})
	if errors.Is(err, ErrGone) {
		return Agent{}, err
	}
	agent := answer.Agent
	agent.Name = a.Name
	agent.Run = a.Run
	agent.PID = line.pid
	agent.Answers = err == nil
	agent.Allow = append([]string{}, agent.Allow...) // so that the JSON has no null
	return agent, nil
}
