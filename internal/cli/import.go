package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/carrel-sandbox/carrel/filter"
	"github.com/carrel-sandbox/carrel/internal/tools/srt"
)

func importCommand() *cli.Command {
	return &cli.Command{
		Name:      "import",
		Usage:     "print a profile made from srt's or Claude Code's settings",
		ArgsUsage: "[FILE...]",
		Action:    importSettings,
	}
}

func importSettings(c *cli.Context) error {
	files, err := operands(c)
	if err != nil {
		return err
	}
	if len(files) == 0 {
		files = srt.ClaudeCodeFiles()
	}
	if len(files) == 0 {
		return errors.New("no file given, and none of Claude Code's is here; " +
			"write `carrel import ~/.srt-settings.json`")
	}
	var notes srt.Notes
	profile, err := srt.Import(files, &notes)
	if err != nil {
		return err
	}
	// Host rules can be validated on any machine, but paths only where the profile is used.
	if _, err := filter.Compile(profile.Network, func(string) string { return "" }); err != nil {
		return err
	}
	for _, note := range slices.Concat(notes.Warnings, notes.Ignored) {
		say(note)
	}
	title := "From " + strings.Join(files, ", ") + ". Only what is listed is readable, and variables need env.pass."
	_, err = fmt.Print(srt.YAML(profile, title))
	return err
}
