// Package cli is carrel's command line.
package cli

import (
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/carrel-sandbox/carrel/internal/textutil"
)

// Main runs the command line, and does not return.
func Main() {
	log.SetOutput(io.Discard) // net/http logs a server's stray bytes, which may hold a secret
	var err error
	if filepath.Base(os.Args[0]) == "srt" {
		err = asSrt(os.Args[1:])
	} else {
		err = newApp().Run(os.Args)
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		os.Exit(int(status))
	} else if err != nil {
		say(err.Error())
		os.Exit(statusOf(err))
	}
	os.Exit(0)
}

// exitStatus ends the program without a message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func newApp() *cli.App {
	app := &cli.App{
		Name:                  "carrel",
		Usage:                 "run a command that sees only the listed paths and reaches only the listed hosts",
		Version:               version(),
		Commands:              commandsByTask(),
		CustomAppHelpTemplate: helpTemplate,
		Action:                unknownCommand,
		OnUsageError:          usageError,
		ExitErrHandler:        func(*cli.Context, error) {},
	}
	for _, command := range app.Commands {
		command.OnUsageError, command.HideHelpCommand = usageError, true
	}
	return app
}

func unknownCommand(c *cli.Context) error {
	if !c.Args().Present() {
		return errors.New("no command given; try `carrel run COMMAND` or `carrel --help`")
	}
	var names []string
	for _, command := range c.App.Commands {
		names = append(names, command.Name)
	}
	word := c.Args().First()
	if nearest, ok := textutil.Nearest(word, names); ok {
		return fmt.Errorf("unknown command %q; did you mean %q?", word, nearest)
	}
	return fmt.Errorf("unknown command %q; to run it in a sandbox, write `carrel run %s`", word, word)
}

func usageError(c *cli.Context, err error, _ bool) error {
	word, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -")
	if !unknown {
		return fmt.Errorf("%w; see `%s --help`", err, c.Command.HelpName)
	}
	var names []string
	for _, flag := range c.Command.Flags {
		names = append(names, flag.Names()[0])
	}
	if nearest, ok := textutil.Nearest(word, names); ok && len(nearest) > 1 {
		return fmt.Errorf("unknown flag %s; did you mean --%s?", dashed(word), nearest)
	}
	return fmt.Errorf("unknown flag %s; see `%s --help`", dashed(word), c.Command.HelpName)
}
