package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/carrel-sandbox/carrel/internal/supervisor/control"
	"github.com/carrel-sandbox/carrel/internal/supervisor/usage"
	"github.com/carrel-sandbox/carrel/internal/textutil"
)

func psCommand() *cli.Command {
	return &cli.Command{
		Name:   "ps",
		Usage:  "list your running agents",
		Flags:  []cli.Flag{boolFlag("json", "print JSON")},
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
	processes, err := usage.Read()
	if err != nil {
		say("CPU and memory are not known: " + err.Error())
	}
	for i := range agents {
		agents[i].Measure(processes)
	}
	if c.Bool("json") {
		return printJSON(agents)
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tRUN\tPID\tAGE\tBACKEND\tCPU\tMEM\tSENT\tRECV\tDENIED\tDRAFT\t"+
		"COMMAND\tPROFILE\tLABELS\tWORKDIR")
	for _, a := range agents {
		fmt.Fprintln(table, strings.Join(psColumns(a), "\t"))
	}
	return table.Flush()
}

func psColumns(a control.Agent) []string {
	columns := []string{textutil.Quote(a.Name), textutil.Quote(a.Run), strconv.Itoa(a.PID)}
	if !a.Answers {
		return append(columns, "stopped, or too busy to answer")
	}
	denied := strconv.Itoa(a.Denied)
	if a.Waiting > 0 {
		denied += fmt.Sprintf(" (%d waiting)", a.Waiting)
	}
	draft := "-"
	if len(a.Drafts) > 0 {
		draft = "yes"
	}
	var profiles []string
	for _, profile := range a.Profiles {
		profiles = append(profiles, filepath.Base(profile))
	}
	list := func(words []string) string { return textutil.Quote(cmp.Or(strings.Join(words, ","), "-")) }
	cpu := time.Duration(a.CPUMillis) * time.Millisecond
	return append(columns,
		time.Since(a.Started).Round(time.Second).String(), a.Backend, fmt.Sprintf("%.1fs", cpu.Seconds()),
		textutil.ShortSize(a.MemoryBytes), textutil.ShortSize(a.SentBytes), textutil.ShortSize(a.ReceivedBytes),
		denied, draft, textutil.Escape(a.Command()), list(profiles), list(a.LabelPairs()), textutil.Quote(a.Workdir))
}
