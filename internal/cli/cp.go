package cli

import (
	"cmp"
	"errors"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/carrel-sandbox/carrel/internal/supervisor/files"
)

func cpCommand() *cli.Command {
	return &cli.Command{
		Name:      "cp",
		Usage:     "copy a file or a folder out of a running sandbox, or into it",
		ArgsUsage: "NAME:PATH HOST_PATH|-  or  HOST_PATH|- NAME:PATH",
		Action:    copyFiles,
	}
}

// place is one side of a copy. agent is empty for the host.
type place struct{ agent, path string }

// placeOf reads a colon after a slash as part of a host's path, as scp does.
func placeOf(word string) place {
	agent, path, found := strings.Cut(word, ":")
	if !found || agent == "" || strings.Contains(agent, "/") {
		return place{path: word}
	}
	return place{agent, cmp.Or(path, ".")}
}

func copyFiles(c *cli.Context) error {
	from, to := placeOf(c.Args().Get(0)), placeOf(c.Args().Get(1))
	if c.NArg() != 2 || (from.agent == "") == (to.agent == "") || from.path == "" || to.path == "" {
		return errors.New("write `carrel cp NAME:PATH HOST_PATH`, or the reverse; start a host's path with ./ if it has a colon")
	}
	channel, err := openSession(c, cmp.Or(from.agent, to.agent))
	if err != nil {
		return err
	}
	inside, err := channel.Files()
	if err != nil {
		return err
	}
	copier := files.Copier{Sandbox: inside, Outside: channel.Outside, Skipped: func(path string) {
		say("skipped " + path + ", which is no file, folder or symlink")
	}}
	const streamMode = 0o644
	switch {
	case to == place{path: "-"}:
		return copier.ToStream(from.path, os.Stdout)
	case from == place{path: "-"}:
		return copier.FromStream(os.Stdin, to.path, streamMode)
	case to.agent == "":
		return copier.Out(from.path, to.path)
	}
	return copier.In(from.path, to.path)
}
