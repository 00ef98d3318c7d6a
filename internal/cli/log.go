package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/carrel-sandbox/carrel/internal/event"
	"github.com/carrel-sandbox/carrel/internal/textutil"
)

func logCommand() *cli.Command {
	return &cli.Command{
		Name:      "log",
		Usage:     "show a log, one line to a decision",
		ArgsUsage: "FILE",
		Action:    showLog,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "name", Usage: "only the agent `NAME`"},
			&cli.StringFlag{Name: "since", Usage: "only the last `DURATION`, such as 30m, 12h or 7d"},
			boolFlag("denied", "only what was denied"),
			boolFlag("follow", "go on, and show records as they are added"),
		},
	}
}

func showLog(c *cli.Context) error {
	files, err := operands(c)
	if err != nil {
		return err
	} else if len(files) != 1 {
		return errors.New("name one log, as in `carrel log agents.jsonl`")
	}
	since, err := parseSince(c.String("since"))
	if err != nil {
		return err
	}
	file, err := os.Open(files[0])
	if err != nil {
		return err
	}
	defer file.Close()
	out := bufio.NewWriter(os.Stdout)
	name, denied := c.String("name"), c.Bool("denied")
	widest := 0 // of the agents' names so far
	var log io.Reader = file
	if c.Bool("follow") {
		log = event.Follow(file, out.Flush)
	}
	damaged, err := event.Scan(log, func(r event.Record) {
		if (name == "" || r.Agent == name) && !r.Time.Before(since) && (!denied || r.IsDenial()) {
			widest = max(widest, len(r.Agent))
			fmt.Fprintln(out, textutil.Escape(logLine(r, widest)))
		}
	})
	if err := errors.Join(err, out.Flush()); err != nil {
		return err
	}
	if len(damaged) > 0 {
		say(fmt.Sprintf("%s: skipped %d lines that are not records, the first at line %d", files[0], len(damaged), damaged[0]))
	}
	return nil
}

func logLine(r event.Record, agentWidth int) string {
	verdict := string(r.Verdict)
	if r.Verdict == event.Deny {
		verdict = "DENY"
	}
	when := r.Time.Local().Format(time.DateTime)
	line := fmt.Sprintf("%s  %-*s  %-5s  %-7s  %s", when, agentWidth, r.Agent, verdict, r.Kind, textutil.Quote(r.Target))
	if r.Count > 1 {
		line += fmt.Sprintf("  x%d", r.Count)
	}
	if r.Status != nil {
		line += fmt.Sprintf("  status %d", *r.Status)
	}
	if r.Reason != "" && r.Reason != event.Exited {
		line += ", " + string(r.Reason)
	}
	if r.Usage != nil {
		line += ", " + (time.Duration(r.Usage.WallMillis) * time.Millisecond).String()
	}
	if r.Rule != "" {
		line += "  (" + r.Rule + ")"
	}
	return line
}

func parseSince(text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	age, err := parseDuration(text)
	if err != nil || age < 0 {
		return time.Time{}, fmt.Errorf("--since: %q is not a duration; write one such as 30m, 12h or 7d", text)
	}
	return time.Now().Add(-age), nil
}

// parseDuration is time.ParseDuration, and also takes a whole number of days.
func parseDuration(text string) (time.Duration, error) {
	number, inDays := strings.CutSuffix(text, "d")
	if !inDays {
		return time.ParseDuration(text)
	}
	days, err := strconv.ParseUint(number, 10, 16)
	return time.Duration(days) * 24 * time.Hour, err
}
