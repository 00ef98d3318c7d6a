package cli

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/carrel-sandbox/carrel/internal/textutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/draft"
)

func applyCommand() *cli.Command {
	return draftCommand("apply", "NAME [PATH...]", "make a draft's changes on the host: all of them, or none", apply,
		boolFlag("ignored", "include what the host's git rules ignore"),
		boolFlag("protected", "include protected names, which the host may execute"),
		boolFlag("force", "take the draft's side of each conflict"),
		&cli.StringFlag{Name: "expect", Usage: "apply only if the draft is in the `STATE` that diff printed"},
		boolFlag("json", "print JSON"),
	)
}

func apply(c *cli.Context, d *draft.Draft, paths []string) error {
	if c.IsSet("expect") && c.String("expect") == "" {
		return errors.New("--expect: the value is empty; is a shell variable unset?")
	}
	outcome, err := d.Apply(draft.ApplyOptions{
		Paths: paths, From: canonicalWorkdir(), Expect: c.String("expect"),
		Ignored: c.Bool("ignored"), Protected: c.Bool("protected"), Force: c.Bool("force"),
	})
	refused := errors.Is(err, draft.ErrConflict) || errors.Is(err, draft.ErrChanged)
	if err != nil && !refused {
		return err
	}
	if c.Bool("json") {
		if err := printJSON(outcome); err != nil {
			return err
		}
	}
	if refused {
		sayEach(outcome.Conflicts, func(c draft.Conflict) string {
			return fmt.Sprintf("conflict in %s: %s", textutil.Quote(c.Path), c.Reason)
		})
		say(err.Error())
		return exitStatus(1)
	}
	if !c.Bool("json") {
		sayOutcome(d, outcome)
	}
	return nil
}

func sayOutcome(d *draft.Draft, outcome draft.Outcome) {
	sayEach(outcome.Merged, func(path string) string {
		return "merged " + textutil.Quote(path) + " with the host's changes"
	})
	sayEach(outcome.HeldBack, func(path string) string {
		return fmt.Sprintf("held back %s, a protected name; --protected applies it", textutil.Quote(path))
	})
	sayLeftOut(outcome.Skipped, outcome.Ignored)
	if outcome.Commits != nil {
		say(fmt.Sprintf("the branch %s is now at %.12s", outcome.Commits.Branch, outcome.Commits.Tip))
	}
	say(fmt.Sprintf("applied %s to %s", textutil.Count(len(outcome.Applied), "change"), d.Folder))
}
