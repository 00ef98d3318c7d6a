package cli

import (
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/carrel-sandbox/carrel/internal/server"
	"github.com/carrel-sandbox/carrel/internal/tools/srt"
	"github.com/carrel-sandbox/carrel/profiles"
)

func serveCommand() *cli.Command {
	return &cli.Command{
		Name:   "serve",
		Usage:  "hold sandboxes for a program, which speaks JSON-RPC on stdin and stdout",
		Action: serve,
	}
}

func serve(c *cli.Context) error {
	if c.Args().Present() {
		return errors.New("write `carrel serve`, and send it requests on stdin")
	}
	// Ctrl-C is for the client, which may want to go on using its sandboxes. A closed stdout gives an error.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGINT, syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(c.Context, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	return server.Serve(ctx, os.Stdin, os.Stdout, server.Options{Version: version(), LoadWithSettings: loadForServer})
}

func loadForServer(loader profiles.Loader, load server.Load, workdir string) (*profiles.Profile, []string, error) {
	var notes srt.Notes
	profile, err := srt.LoadWith(loader, load, workdir, &notes)
	return profile, notes.Warnings, err
}
