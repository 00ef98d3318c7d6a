package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/carrel-sandbox/carrel/internal/caller"
	"github.com/carrel-sandbox/carrel/internal/policy"
	"github.com/carrel-sandbox/carrel/internal/tools/learn"
	"github.com/carrel-sandbox/carrel/internal/tools/srt"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/profiles"
	"github.com/carrel-sandbox/carrel/sandbox"
)

func learnCommand() *cli.Command {
	var bases repeated
	return &cli.Command{
		Name:      "learn",
		Usage:     "run a trusted command with everything granted, and write the profile that it needs",
		ArgsUsage: "[--] COMMAND [ARG...]",
		Flags: append(profileChoice(&bases),
			&cli.StringFlag{
				Name: "output", Aliases: []string{"o"},
				Usage: "write the profile to `FILE`, and not to stdout",
			},
			boolFlag("weak", "accept a weak backend's losses")),
		Action: func(c *cli.Context) error { return learnFrom(c, bases) },
	}
}

func learnFrom(c *cli.Context, bases []string) error {
	if !c.Args().Present() {
		return errors.New("no command given; write `carrel learn -- COMMAND`")
	}
	profile, err := loadProfiles(c, bases)
	if err != nil {
		return err
	}
	extends := extendsFor(bases, profile)
	learn.Open(profile)
	profile.Weak.On = profile.Weak.On || c.Bool("weak")
	notes := learn.NewNotes()
	cmd := &sandbox.Cmd{
		Profile: profile, Args: c.Args().Slice(),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		StandIn: true, Observe: notes.Add,
	}
	if !c.IsSet("output") {
		cmd.Stdout = os.Stderr
	}
	result, err := cmd.Run(c.Context)
	if err != nil {
		return err
	}
	for _, preset := range notes.Presets() {
		if !slices.Contains(extends, preset) {
			extends = append(extends, preset)
		}
	}
	base, err := resolve(extends...)
	if err != nil {
		return err
	}
	learnt, warnings := notes.Draft(base, cmd.Args)
	learnt.Extends = extends
	if result.ExitCode != 0 {
		warning := fmt.Sprintf("warning: the command ended with status %d, so it may need more", result.ExitCode)
		warnings = append(warnings, warning)
	}
	for _, warning := range warnings {
		say(warning)
	}
	if c.IsSet("output") {
		err = os.WriteFile(c.String("output"), []byte(learnt.String()), 0o600)
	} else {
		_, err = fmt.Print(learnt)
	}
	return cmp.Or(err, error(exitStatus(result.ExitCode)))
}

// extendsFor rewrites the -p flags so that they mean the same from any folder.
func extendsFor(bases []string, loaded *profiles.Profile) (extends []string) {
	if len(loaded.Files) == 0 && !slices.Contains(bases, profiles.DefaultPreset) {
		extends = []string{profiles.DefaultPreset}
	}
	for _, base := range bases {
		if named := filepath.Join(profiles.Folder(), base+".yaml"); slices.Contains(loaded.Files, named) {
			base = named
		} else if strings.ContainsAny(base, "/.") {
			base, _ = filepath.Abs(base) // it was read a moment ago
		}
		extends = append(extends, base)
	}
	return extends
}

// resolve returns the policy that some profiles give in the working directory.
func resolve(references ...string) (*policy.Policy, error) {
	profile, err := srt.Load(references, ".", &srt.Notes{}) // the warnings have been given
	if err != nil {
		return nil, err
	}
	system := mount.Linux
	if runtime.GOOS == "darwin" {
		system = mount.MacOS
	}
	return policy.Resolve(profile, caller.Self(), system)
}
