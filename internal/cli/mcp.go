package cli

import (
	"errors"
	"os"
	"runtime"

	"github.com/urfave/cli/v2"

	"github.com/carrel-sandbox/carrel/internal/tools/mcp"
	"github.com/carrel-sandbox/carrel/sandbox"
)

type mcpFlags struct{ sandboxFlags }

func mcpCommand() *cli.Command {
	var f mcpFlags
	return &cli.Command{
		Name:   "mcp",
		Usage:  "give a model one sandbox, as an MCP server on stdin and stdout",
		Action: f.serve,
		Flags:  f.flags(),
	}
}

func (f *mcpFlags) serve(c *cli.Context) error {
	if c.Args().Present() {
		return errors.New("mcp takes no command; write `carrel mcp -p PROFILE`")
	}
	cmd := f.command(c)
	if c.Bool("dry-run") {
		return describe(cmd)
	}
	if cmd.Err != nil {
		return cmd.Start(c.Context) // which logs the refusal
	}
	// A model cannot tell a hidden file from a missing one unless it is told. Only Linux can trace.
	isChosen := c.IsSet("trace") || cmd.Profile.Trace.Set
	trace := cmd.Trace || !isChosen && runtime.GOOS == "linux"
	config := sandbox.Config{Profile: cmd.Profile, Labels: cmd.Labels, Trace: trace, Warn: cmd.Warn}
	box, err := sandbox.Start(c.Context, config)
	if err != nil {
		return err
	}
	served := make(chan error, 1)
	go func() {
		served <- mcp.Serve(c.Context, box, version(), os.Stdin, os.Stdout)
		_, _ = box.Stop(0)
	}()
	// The sandbox can end first, by a limit or by `carrel stop`. The client then sees its server exit.
	result, err := box.Wait()
	select {
	case serveErr := <-served:
		return errors.Join(serveErr, err)
	default:
		return errors.Join(errors.New("the sandbox has ended: "+string(result.Reason)), err)
	}
}
