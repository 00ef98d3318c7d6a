package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/carrel-sandbox/carrel/internal/caller"
	"github.com/carrel-sandbox/carrel/internal/policy"
	"github.com/carrel-sandbox/carrel/internal/textutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/draft"
)

func draftsCommand() *cli.Command {
	return &cli.Command{
		Name:   "drafts",
		Usage:  "list your drafts",
		Flags:  []cli.Flag{boolFlag("json", "print JSON")},
		Action: listDrafts,
	}
}

func listDrafts(c *cli.Context) error {
	if c.Args().Present() {
		return errors.New("write `carrel drafts` or `carrel drafts --json`")
	}
	statuses, err := policy.DraftStore(caller.Self()).Statuses()
	if err != nil {
		return err
	}
	if c.Bool("json") {
		return printJSON(statuses)
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tAGE\tSIZE\tSTATE\tCHECKPOINTS\tFOLDER")
	for _, s := range statuses {
		state := "idle"
		if s.Error != "" {
			say(s.Error)
			state = "error"
		} else if s.InUse {
			state = "in use"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n",
			textutil.Quote(s.Name), age(s.Created), textutil.Size(s.Size), state,
			textutil.Escape(cmp.Or(strings.Join(s.Checkpoints, ","), "-")), textutil.Quote(s.Folder))
	}
	return table.Flush()
}

func age(since time.Time) string {
	switch passed := time.Since(since); {
	case since.IsZero():
		return "-"
	case passed >= 48*time.Hour:
		return fmt.Sprintf("%dd", passed/(24*time.Hour))
	case passed >= 2*time.Hour:
		return fmt.Sprintf("%dh", passed/time.Hour)
	case passed >= 2*time.Minute:
		return fmt.Sprintf("%dm", passed/time.Minute)
	default:
		return fmt.Sprintf("%ds", passed/time.Second)
	}
}

// draftAction gets the draft that the first operand names, and the other operands.
type draftAction func(c *cli.Context, d *draft.Draft, operands []string) error

// draftCommand makes a command whose first operand is a draft. usage has a word for each operand, and
// ends in "...]" if any number of them may follow.
func draftCommand(name, usage, summary string, action draftAction, flags ...cli.Flag) *cli.Command {
	folder := &cli.StringFlag{Name: "folder", Usage: "take the name's draft of `DIR`, if it has several"}
	return &cli.Command{
		Name: name, Usage: summary, ArgsUsage: usage, Flags: append(flags, folder),
		Action: func(c *cli.Context) error {
			words, err := operands(c)
			if err != nil {
				return err
			}
			if len(words) == 0 || len(words) != len(strings.Fields(usage)) && !strings.HasSuffix(usage, "...]") {
				return fmt.Errorf("write `carrel %s %s`", name, usage)
			}
			d, err := policy.DraftStore(caller.Self()).Find(words[0], c.String("folder"), canonicalWorkdir())
			if err != nil {
				return err
			}
			return action(c, d, words[1:])
		},
	}
}

// canonicalWorkdir returns "" if the working directory is gone.
func canonicalWorkdir() string {
	here, _ := os.Getwd()
	canonical, _ := filepath.EvalSymlinks(here)
	return canonical
}

func discardCommand() *cli.Command {
	return draftCommand("discard", "NAME", "delete a draft and its checkpoints",
		func(_ *cli.Context, d *draft.Draft, _ []string) error { return d.Discard() })
}

func checkpointCommand() *cli.Command {
	return draftCommand("checkpoint", "NAME TAG", "save the state of a draft",
		func(_ *cli.Context, d *draft.Draft, tag []string) error { return d.Checkpoint(tag[0]) })
}

func rollbackCommand() *cli.Command {
	return draftCommand("rollback", "NAME TAG", "return a draft to a checkpoint",
		func(_ *cli.Context, d *draft.Draft, tag []string) error { return d.Rollback(tag[0]) })
}

func forkCommand() *cli.Command {
	return draftCommand("fork", "NAME NEW_NAME", "copy a draft for another agent",
		func(_ *cli.Context, d *draft.Draft, name []string) error {
			_, err := d.Fork(name[0])
			return err
		})
}
