package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/carrel-sandbox/carrel/internal/supervisor/control"
	"github.com/carrel-sandbox/carrel/internal/textutil"
)

func denialsCommand() *cli.Command {
	return &cli.Command{
		Name:      "denials",
		Usage:     "show what running agents were refused, or are waiting for",
		ArgsUsage: "[NAME]",
		Action:    denials,
		Flags: []cli.Flag{
			boolFlag("follow", "go on, and show more as it happens"),
			boolFlag("json", "print a JSON object to a line"),
		},
	}
}

func denials(c *cli.Context) error {
	names, err := operands(c)
	if err != nil || len(names) > 1 {
		return cmp.Or(err, errors.New("write `carrel denials [NAME] [--follow] [--json]`"))
	}
	isWanted := func(run control.Address) bool { return len(names) == 0 || run.Matches(names[0]) }
	show := printDenial
	if c.Bool("json") {
		show = func(d control.Denial) error { return printJSONLine(d) }
	}
	if c.Bool("follow") {
		return followDenials(c.Context, isWanted, show)
	}
	runs, err := control.Running()
	if err != nil {
		return err
	}
	runs = slices.DeleteFunc(runs, func(run control.Address) bool { return !isWanted(run) })
	if len(names) > 0 && len(runs) == 0 {
		return fmt.Errorf("no agent named %q is running; `carrel ps` lists those that are", names[0])
	}
	all, unanswered := control.Denials(c.Context, runs)
	for _, d := range all {
		if err := show(d); err != nil {
			return err
		}
	}
	for _, err := range unanswered {
		say(err.Error())
	}
	return nil
}

// followDenials shows a denial again when its count has grown, and a question once.
func followDenials(ctx context.Context, isWanted func(control.Address) bool, show func(control.Denial) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var output sync.Mutex
	err := control.WatchAll(ctx, func(run control.Address) error {
		if !isWanted(run) {
			return nil
		}
		var shown []control.Denial
		err := run.Watch(ctx, func(u control.Update) bool {
			fresh := slices.DeleteFunc(slices.Clone(u.Questions), func(q control.Denial) bool {
				return slices.ContainsFunc(shown, func(old control.Denial) bool {
					return old.Target == q.Target && old.Time.Equal(q.Time)
				})
			})
			shown = u.Questions
			output.Lock()
			defer output.Unlock()
			for _, d := range slices.Concat(u.Denials, fresh) {
				if err := show(d); err != nil {
					fail(err)
				}
			}
			return true
		})
		if !errors.Is(err, control.ErrGone) && ctx.Err() == nil {
			say(err.Error())
		}
		return err
	})
	return cmp.Or(err, context.Cause(ctx))
}

func printDenial(d control.Denial) error {
	state := "denied "
	advice := d.Remedy
	if d.Waiting {
		state = "WAITING"
		advice = fmt.Sprintf("%s; %s left", d.Remedy, max(0, time.Until(d.Deadline)).Round(time.Second))
	}
	line := fmt.Sprintf("%s  %s  %s  %s %s", d.Time.Local().Format(time.TimeOnly), d.Agent, state, d.Kind,
		textutil.Quote(d.Target))
	if d.Count > 1 {
		line += fmt.Sprintf("  x%d", d.Count)
	}
	line += "  (" + d.Rule + ")"
	if advice != "" {
		line += "; " + advice
	}
	_, err := fmt.Println(textutil.Escape(line))
	return err
}
