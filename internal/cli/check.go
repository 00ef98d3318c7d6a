package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/carrel-sandbox/carrel/internal/tools/check"
	"github.com/carrel-sandbox/carrel/internal/tools/check/roster"
	"github.com/carrel-sandbox/carrel/profiles"
	"github.com/carrel-sandbox/carrel/sandbox"
)

// maxWarnings bounds what people are shown. --json has them all.
const maxWarnings = 10

type checkFlags struct{ names repeated }

func checkCommand() *cli.Command {
	var f checkFlags
	return &cli.Command{
		Name:      "check",
		Usage:     "validate profiles, and show which agent can reach which",
		ArgsUsage: "[PROFILE|DIR...]",
		Action:    f.check,
		Flags: []cli.Flag{
			boolFlag("json", "print the report as JSON"),
			&cli.GenericFlag{
				Name: "names", Value: &f.names,
				Usage: "make an agent of each of `A,B` from a profile that uses ${name}",
			},
			boolFlag("running", "check your running agents, as they are now"),
		},
	}
}

// checkReport is the form of --json.
type checkReport struct {
	check.Report
	Invalid []roster.Invalid `json:"invalid"`
}

func (f *checkFlags) check(c *cli.Context) error {
	agents, err := f.gather(c)
	if err != nil {
		return err
	}
	report := checkReport{
		Report:  check.Compare(agents.Agents),
		Invalid: append([]roster.Invalid{}, agents.Invalid...), // so that the JSON has no null
	}
	report.Warnings = append(report.Warnings, agents.Notes...)
	report.Apart = report.Apart && len(report.Invalid) == 0
	if c.Bool("json") {
		err = printJSON(report)
	} else {
		_, err = fmt.Print(report.Text(len(report.Invalid)))
		sayWarnings(report.Warnings)
	}
	for _, invalid := range report.Invalid {
		say(invalid.String())
	}
	switch {
	case err != nil:
		return err
	case len(report.Invalid) > 0:
		return exitStatus(sandbox.StatusRefused)
	case !report.Apart:
		return exitStatus(1)
	}
	return nil
}

func (f *checkFlags) gather(c *cli.Context) (roster.Roster, error) {
	references, err := operands(c)
	if err != nil {
		return roster.Roster{}, err
	}
	names, err := f.splitNames()
	if err != nil {
		return roster.Roster{}, err
	}
	if len(references) == 0 && (len(names) > 0 || !c.Bool("running")) {
		if _, err := os.Stat(profiles.Folder()); err != nil {
			return roster.Roster{}, fmt.Errorf("no profile is named, and your own folder of them cannot be used (%w); "+
				"write `carrel check PROFILE|DIR...`", err)
		}
		references = []string{profiles.Folder()}
	}
	agents, err := roster.Load(references, names)
	if err == nil && c.Bool("running") {
		err = agents.AddRunning(c.Context)
	}
	return agents, err
}

func (f *checkFlags) splitNames() (names []string, err error) {
	seen := map[string]bool{}
	for _, list := range f.names {
		for name := range strings.SplitSeq(list, ",") {
			name = strings.TrimSpace(name)
			profile := profiles.Profile{Name: profiles.Text{Value: name, Origin: profiles.Origin{Key: "--names"}}}
			if _, err := profile.AgentName(); err != nil {
				return nil, err
			}
			if name == "" {
				return nil, errors.New("--names: a name is empty; write them as alice,bob")
			}
			if seen[name] {
				return nil, fmt.Errorf("--names: %s is there twice; give each agent its own name", name)
			}
			seen[name] = true
			names = append(names, name)
		}
	}
	return names, nil
}

func sayWarnings(warnings []string) {
	for _, warning := range warnings[:min(len(warnings), maxWarnings)] {
		say("warning: " + warning)
	}
	if len(warnings) > maxWarnings {
		say(fmt.Sprintf("%d more warnings; --json lists them", len(warnings)-maxWarnings))
	}
}
