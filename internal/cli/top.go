package cli

import (
	"errors"
	"os"
	"os/exec"

	"github.com/urfave/cli/v2"

	"github.com/carrel-sandbox/carrel/internal/supervisor/control"
	"github.com/carrel-sandbox/carrel/internal/tools/top"
	"github.com/carrel-sandbox/carrel/sandbox"
)

func topCommand() *cli.Command {
	return &cli.Command{Name: "top", Usage: "watch your running agents, and answer their questions", Action: showTop}
}

func showTop(c *cli.Context) error {
	if c.Args().Present() {
		return errors.New("write `carrel top`")
	}
	return top.Run(c.Context, top.Actions{
		Allow: func(run control.Address, host string, save bool) ([]string, error) {
			request := grantRequest{allow: repeated{host}, save: save}
			outcome, err := request.apply(c.Context, run)
			return outcome.notes, err
		},
		Refuse: func(run control.Address, host string) error { return run.Revoke(c.Context, []string{host}) },
		Stop: func(run control.Address) error {
			conn, err := run.Open()
			if err != nil {
				return err
			}
			return conn.Stop(c.Context, defaultGrace)
		},
		Shell: openShell,
	})
}

// openShell runs `carrel exec` as a process of its own, since that takes over the caller's signals.
func openShell(run control.Address) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	shell := exec.Command(self, "exec", run.Run, "-c", "command -v bash >/dev/null && exec bash; exec sh")
	shell.Stdin = os.Stdin
	shell.Stdout = os.Stdout
	shell.Stderr = os.Stderr
	err = shell.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		if exit.ExitCode() != sandbox.StatusRefused {
			return nil // the shell's own status
		}
		return errors.New("no shell could be started; `carrel exec " + run.Run + " sh` says why")
	}
	return err
}
