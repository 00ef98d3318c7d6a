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
	"time"

	"github.com/urfave/cli/v2"

	"github.com/carrel-sandbox/carrel/internal/textutil"
)

// startCommands are those whose time is added to that of an agent's every command. Each is set up without the others.
var startCommands = map[string]func() *cli.Command{
	"run": runCommand, "start": startCommand, "exec": execCommand, "srt": srtCommand,
}

// Main runs the command line, and does not return. It calls useAllProcessors at once, or when a start must be over.
func Main(useAllProcessors func()) {
	log.SetOutput(io.Discard) // net/http logs a server's stray bytes, which may hold a secret
	const longerThanAStart = 50 * time.Millisecond
	var err error
	switch {
	case filepath.Base(os.Args[0]) == "srt":
		time.AfterFunc(longerThanAStart, useAllProcessors)
		err = asSrt(os.Args[1:])
	case len(os.Args) > 1 && startCommands[os.Args[1]] != nil:
		time.AfterFunc(longerThanAStart, useAllProcessors)
		err = newApp(startCommands[os.Args[1]]()).Run(os.Args)
	default:
		useAllProcessors()
		err = newApp(commandsByTask()...).Run(os.Args)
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

func newApp(commands ...*cli.Command) *cli.App {
	app := &cli.App{
		Name:                  "carrel",
		Usage:                 "run a command that sees only the listed paths and reaches only the listed hosts",
		Version:               version(),
		Commands:              commands,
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
