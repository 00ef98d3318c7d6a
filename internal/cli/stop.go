package cli

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/carrel-sandbox/carrel/internal/fanout"
	"github.com/carrel-sandbox/carrel/internal/supervisor/control"
)

// defaultGrace is how long a sandbox's processes have between SIGTERM and SIGKILL.
const defaultGrace = 5 * time.Second

func stopCommand() *cli.Command {
	var labels repeated
	return &cli.Command{
		Name:      "stop",
		Usage:     "end running agents, and wait until they are gone",
		ArgsUsage: "NAME | --label KEY=VALUE | --all",
		Flags: []cli.Flag{
			&cli.DurationFlag{Name: "grace", Value: defaultGrace, Usage: "kill what is left `DURATION` after SIGTERM"},
			&cli.GenericFlag{
				Name: "label", Value: &labels,
				Usage: "stop each agent with the label `KEY=VALUE` (repeatable: all must match)",
			},
			boolFlag("all", "stop every agent of yours"),
		},
		Action: func(c *cli.Context) error { return stop(c, &labels) },
	}
}

func stop(c *cli.Context, labelFlags *repeated) error {
	names, err := operands(c)
	if err != nil {
		return err
	}
	labels, err := parseLabels(*labelFlags)
	if err != nil {
		return err
	}
	grace := c.Duration("grace")
	switch byName, byLabel, all := len(names) > 0, labels != nil, c.Bool("all"); {
	case len(names) == 1 && !byLabel && !all:
		line, err := control.Find(names[0])
		if err != nil {
			return err
		}
		return stopRun(c.Context, line, grace)
	case !byName && byLabel != all:
		return stopMatching(c.Context, labels, grace)
	}
	return errors.New("write `carrel stop NAME`, `carrel stop --label KEY=VALUE` or `carrel stop --all`")
}

func stopRun(ctx context.Context, line *control.Line, grace time.Duration) error {
	err := line.Stop(ctx, grace)
	if err == nil {
		sayKeptWarnings(line.Name, line.Run)
	}
	return err
}

// stopMatching stops each agent that has all of the labels. That there is none is no error.
func stopMatching(ctx context.Context, labels map[string]string, grace time.Duration) error {
	agents, err := control.List(ctx)
	if err != nil {
		return err
	}
	var failures []error
	for _, a := range agents {
		if !a.Answers && labels != nil {
			failures = append(failures, errors.New(a.Name+" does not answer, so its labels are not known; stop it by name"))
		}
	}
	agents = slices.DeleteFunc(agents, func(a control.Agent) bool { return !hasLabels(a, labels) })

	const atOnce = 256
	results := make([]error, len(agents))
	fanout.Each(agents, atOnce, func(i int, agent control.Agent) {
		line, err := control.Address{Name: agent.Name, Run: agent.Run}.Open()
		if err == nil {
			err = stopRun(ctx, line, grace)
		}
		if !errors.Is(err, control.ErrGone) {
			results[i] = err
		}
	})
	return errors.Join(append(failures, results...)...)
}

func hasLabels(agent control.Agent, labels map[string]string) bool {
	for key, want := range labels {
		if value, found := agent.Labels[key]; !found || value != want {
			return false
		}
	}
	return true
}
