package cli

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/carrel-sandbox/carrel/profiles"
)

func presetsCommand() *cli.Command {
	return &cli.Command{
		Name:      "presets",
		Usage:     "list the built-in profiles, or print some",
		ArgsUsage: "[NAME...]",
		Action:    showPresets,
	}
}

func showPresets(c *cli.Context) error {
	names := c.Args().Slice()
	if len(names) == 0 {
		names = profiles.PresetNames()
	}
	for _, name := range names {
		text, err := profiles.PresetText(name)
		if err != nil {
			return err
		}
		if !c.Args().Present() {
			summary, _, _ := strings.Cut(strings.TrimPrefix(text, "# "), "\n")
			text = fmt.Sprintf("%-12s %s\n", name, summary)
		}
		fmt.Print(text)
	}
	return nil
}

func schemaCommand() *cli.Command {
	return &cli.Command{Name: "schema", Usage: "print the profile's JSON Schema, for editors", Action: printSchema}
}

func printSchema(*cli.Context) error {
	_, err := fmt.Print(profiles.JSONSchema())
	return err
}
