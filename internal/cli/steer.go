package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"
	"unicode/utf8"

	"github.com/urfave/cli/v2"

	"github.com/carrel-sandbox/carrel/internal/supervisor/control"
	"github.com/carrel-sandbox/carrel/internal/textutil"
)

func psCommand() *cli.Command {
	return &cli.Command{
		Name:   "ps",
		Usage:  "list your running agents",
		Flags:  []cli.Flag{&cli.BoolFlag{Name: "json", Usage: "print JSON", DisableDefaultText: true}},
		Action: ps,
	}
}

func ps(c *cli.Context) error {
	if c.Args().Present() {
		return errors.New("write `carrel ps` or `carrel ps --json`")
	}
	agents, err := control.List(c.Context)
	if err != nil {
		return err
	}
	if c.Bool("json") {
		return printJSON(agents)
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tRUN\tPID\tAGE\tBACKEND\tCOMMAND\tWORKDIR")
	for _, a := range agents {
		details := "stopped, or too busy to answer"
		if a.Answers {
			details = fmt.Sprintf("%s\t%s\t%s\t%s", time.Since(a.Started).Round(time.Second), a.Backend, textutil.Quote(a.Program), textutil.Quote(a.Workdir))
		}
		fmt.Fprintf(table, "%s\t%s\t%d\t%s\n", textutil.Quote(a.Name), textutil.Quote(a.Run), a.PID, details)
	}
	return table.Flush()
}

func stopCommand() *cli.Command {
	return &cli.Command{
		Name:      "stop",
		Usage:     "end a running agent, and wait until it is gone",
		ArgsUsage: "NAME",
		Flags:     []cli.Flag{&cli.DurationFlag{Name: "grace", Value: 5 * time.Second, Usage: "kill what is left `DURATION` after SIGTERM"}},
		Action: func(c *cli.Context) error {
			line, err := agentOf(c, "stop NAME", func() bool { return true })
			if err != nil {
				return err
			}
			return line.Stop(c.Context, c.Duration("grace"))
		},
	}
}

func grantCommand() *cli.Command {
	var allow, read, write repeated
	return &cli.Command{
		Name:      "grant",
		Usage:     "give a running agent one more host or path",
		ArgsUsage: "NAME",
		Flags: []cli.Flag{
			&cli.GenericFlag{Name: "allow", Value: &allow, Usage: "allow `HOST[:PORT]` (repeatable)"},
			&cli.GenericFlag{Name: "read", Value: &read, Usage: "grant reading `PATH` (repeatable)"},
			&cli.GenericFlag{Name: "write", Value: &write, Usage: "grant writing `PATH` (repeatable)"},
		},
		Action: func(c *cli.Context) error {
			line, err := agentOf(c, "grant NAME --allow HOST|--read PATH|--write PATH", func() bool { return len(allow)+len(read)+len(write) > 0 })
			if err := cmp.Or(err, makeAbsolute(read), makeAbsolute(write)); err != nil {
				return err
			}
			return line.Grant(c.Context, control.Grant{Allow: allow, Read: read, Write: write})
		},
	}
}

func revokeCommand() *cli.Command {
	var allow repeated
	return &cli.Command{
		Name:      "revoke",
		Usage:     "take a host from a running agent, open connections included",
		ArgsUsage: "NAME",
		Flags:     []cli.Flag{&cli.GenericFlag{Name: "allow", Value: &allow, Usage: "take `HOST[:PORT]` away (repeatable)"}},
		Action: func(c *cli.Context) error {
			line, err := agentOf(c, "revoke NAME --allow HOST", func() bool { return len(allow) > 0 })
			if err != nil {
				return err
			}
			return line.Revoke(c.Context, allow)
		},
	}
}

// agentOf connects to the run that the one operand names. complete is asked once the flags after it are read.
func agentOf(c *cli.Context, usage string, complete func() bool) (*control.Line, error) {
	words, err := operands(c)
	if err != nil || len(words) != 1 || !complete() {
		return nil, cmp.Or(err, fmt.Errorf("write `carrel %s`", usage))
	}
	return control.Find(words[0])
}

// makeAbsolute starts paths at this command's working directory, which the agent's supervisor does not know.
func makeAbsolute(paths []string) error {
	for i, path := range paths {
		if rest, ok := strings.CutPrefix(path+"/", "~/"); ok && os.Getenv("HOME") != "" {
			path = strings.TrimSuffix(os.Getenv("HOME")+"/"+rest, "/")
		} else if path != "" && !filepath.IsAbs(path) {
			here, err := syscall.Getwd()
			if err != nil {
				return err
			}
			path = here + "/" + path
		}
		if paths[i] = path; !utf8.ValidString(path) {
			return fmt.Errorf("%q is not UTF-8; grant a folder above it", path)
		}
	}
	return nil
}
