package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/carrel-sandbox/carrel/internal/textutil"
	"github.com/carrel-sandbox/carrel/internal/tools/scaffold"
	"github.com/carrel-sandbox/carrel/profiles"
)

func initCommand() *cli.Command {
	return &cli.Command{
		Name:   "init",
		Usage:  "write a starter profile for the project in the working directory",
		Action: initProfile,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "name", Usage: "call the profile `NAME`, and not after the folder"},
			boolFlag("force", "replace a profile of that name"),
		},
	}
}

func initProfile(c *cli.Context) error {
	base, err := resolve()
	if err != nil {
		return err
	}
	wanted := cmp.Or(c.String("name"), profiles.PlainWord(filepath.Base(base.Workdir)))
	named := profiles.Profile{Name: profiles.Text{Value: wanted}}
	name, err := named.AgentName()
	if err != nil {
		return err
	}
	// It would hide the preset from -p.
	if slices.Contains(profiles.PresetNames(), name) && !c.IsSet("name") {
		name += "-project"
	}
	folder, err := base.Files.Outside(profiles.Folder())
	if err != nil || profiles.Folder() == "" || base.Files.BeneathWriteGrant(folder) {
		return fmt.Errorf("profiles go in %q, which must be outside the project, where the agent cannot write; "+
			"set XDG_CONFIG_HOME", profiles.Folder())
	}
	file := filepath.Join(profiles.Folder(), name+".yaml")
	if _, err := os.Lstat(file); !errors.Is(err, fs.ErrNotExist) && !c.Bool("force") {
		return fmt.Errorf("%s exists; choose another --name, or replace it with --force", file)
	}
	starter := scaffold.ForProject(base.Workdir, base.Files)
	const schema = "profile.schema.json"
	starter.Title = "yaml-language-server: $schema=../" + schema
	starter.Name = name
	const homes = "/.local/share/carrel/homes/"
	starter.Home = "~" + homes + "${name}"
	if len(starter.HomeFiles) > 0 {
		home, err := base.Files.Outside(base.Home + homes + name)
		if err == nil {
			err = starter.FillHome(home)
		}
		if err != nil {
			return err
		}
	}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(folder, "..", schema), []byte(profiles.JSONSchema()), 0o600); err != nil {
		return err
	}
	if err := os.WriteFile(file, []byte(starter.String()), 0o600); err != nil {
		return err
	}
	_, err = fmt.Printf("Wrote %s:\n\n%s\nUse it with: carrel run -p %s COMMAND\n", textutil.Escape(file), starter, name)
	return err
}
