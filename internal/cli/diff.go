package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/carrel-sandbox/carrel/internal/supervisor/tty"
	"github.com/carrel-sandbox/carrel/internal/textutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/draft"
	"github.com/carrel-sandbox/carrel/internal/workspace/draft/patch"
	"github.com/carrel-sandbox/carrel/internal/workspace/draft/tree"
)

func diffCommand() *cli.Command {
	return draftCommand("diff", "NAME", "show a draft's changes, as a patch", diff,
		boolFlag("stat", "print one line for each file"),
		boolFlag("json", "print JSON"),
		boolFlag("ignored", "include what the host's git rules ignore"),
	)
}

func diff(c *cli.Context, d *draft.Draft, _ []string) error {
	if c.Bool("stat") && c.Bool("json") {
		return errors.New("choose one of --stat and --json")
	}
	review, err := d.Review(c.Bool("ignored"))
	if err != nil {
		return err
	}
	defer review.Close()
	if c.Bool("json") {
		report, err := review.Report()
		if err != nil {
			return err
		}
		return printJSON(report)
	}
	write := review.WritePatch
	if c.Bool("stat") {
		write = review.WriteStat
	}
	if tty.Is(1) && !review.Empty() {
		style := patch.Style{ForTerminal: true, Color: os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
		err = page(func(out io.Writer) error { return write(out, style) })
	} else {
		err = write(os.Stdout, patch.Style{})
	}
	if err != nil {
		return err
	}
	sayLeftOut(review.Skipped, review.Ignored)
	if review.Commits != nil {
		say(fmt.Sprintf("its commits, up to %.12s, will arrive as the branch %s",
			review.Commits.Tip, review.Commits.Branch))
	}
	if !review.Empty() {
		command := fmt.Sprintf("carrel apply %s%s", d.Name, folderFlag(c))
		if c.Bool("ignored") {
			command += " --ignored"
		}
		say(fmt.Sprintf("to apply exactly this: %s --expect %s", command, review.State))
	}
	return nil
}

func folderFlag(c *cli.Context) string {
	if !c.IsSet("folder") {
		return ""
	}
	return " --folder " + textutil.Quote(c.String("folder"))
}

// maxNamed bounds each list of paths on stderr, which an agent could otherwise flood.
const maxNamed = 20

func sayEach[T any](all []T, text func(T) string) {
	for _, each := range all[:min(len(all), maxNamed)] {
		say(text(each))
	}
	if len(all) > maxNamed {
		say(fmt.Sprintf("and %d more; --json lists them all", len(all)-maxNamed))
	}
}

func sayLeftOut(skipped []draft.Skipped, ignored tree.Usage) {
	sayEach(skipped, func(s draft.Skipped) string {
		return fmt.Sprintf("left out %.300s: %s", textutil.Quote(s.Path), s.Reason)
	})
	if ignored.Files > 0 {
		say(fmt.Sprintf("left out %s (%s) that the host's git rules ignore; --ignored includes them",
			textutil.Count(ignored.Files, "file"), textutil.Size(ignored.Bytes)))
	}
}

// page sends what write writes through the user's pager, as git does.
func page(write func(io.Writer) error) error {
	command, isSet := os.LookupEnv("PAGER")
	if _, err := exec.LookPath("less"); !isSet && err == nil {
		command = "less"
	}
	if command == "" {
		return write(os.Stdout)
	}
	pager := exec.Command("/bin/sh", "-c", command)
	pager.Env = append(os.Environ(), "LESS="+cmp.Or(os.Getenv("LESS"), "FX")+" -R")
	pager.Stdout, pager.Stderr = os.Stdout, os.Stderr
	in, err := pager.StdinPipe()
	if err != nil {
		return err
	}
	if err := pager.Start(); err != nil {
		return err
	}
	// Ctrl-C is for the pager. Were carrel to end first, the shell and the pager would share the terminal.
	signal.Ignore(os.Interrupt)
	err = write(in)
	in.Close()
	if failure := pager.Wait(); failure != nil {
		return fmt.Errorf("the pager %q failed: %w; set PAGER to another, or to nothing", command, failure)
	}
	if errors.Is(err, syscall.EPIPE) {
		return nil // the reader has seen enough
	}
	return err
}
