package cli

import (
	"cmp"
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/carrel-sandbox/carrel/internal/supervisor/control"
)

func revokeCommand() *cli.Command {
	var allow repeated
	return &cli.Command{
		Name:      "revoke",
		Usage:     "take a host from a running agent, open connections included",
		ArgsUsage: "NAME",
		Flags:     []cli.Flag{&cli.GenericFlag{Name: "allow", Value: &allow, Usage: "take `HOST[:PORT]` away (repeatable)"}},
		Action: func(c *cli.Context) error {
			names, err := operands(c)
			if err != nil || len(names) != 1 || len(allow) == 0 {
				return cmp.Or(err, errors.New("write `carrel revoke NAME --allow HOST`"))
			}
			run, err := control.Locate(names[0])
			if err != nil {
				return err
			}
			return run.Revoke(c.Context, allow)
		},
	}
}
