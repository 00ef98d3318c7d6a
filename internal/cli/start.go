package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/carrel-sandbox/carrel/internal/supervisor/daemon"
	"github.com/carrel-sandbox/carrel/sandbox"
)

type startFlags struct{ sandboxFlags }

func startCommand() *cli.Command {
	var f startFlags
	return &cli.Command{
		Name:   "start",
		Usage:  "start a sandbox that stays, and print its id",
		Action: f.start,
		Flags: append(f.flags(),
			&cli.DurationFlag{Name: "idle", Usage: "stop it after `DURATION` with no command and no copy", DefaultText: "never"},
		),
	}
}

func (f *startFlags) start(c *cli.Context) error {
	if c.Args().Present() {
		return errors.New("start takes no command; run one in the sandbox with `carrel exec NAME COMMAND`")
	}
	if idle := c.Duration("idle"); idle < 0 || idle == 0 && c.IsSet("idle") {
		return errors.New("--idle: write a duration above zero, such as 30m")
	}
	if c.Bool("dry-run") {
		return describe(f.command(c))
	}
	if launcher := daemon.Launcher(); launcher != nil {
		return f.supervise(c, launcher)
	}
	id, status, err := daemon.Launch()
	if err != nil {
		return err
	}
	if id == "" {
		return exitStatus(status)
	}
	_, err = fmt.Println(id)
	return err
}

// supervise is the life of the process that stays.
func (f *startFlags) supervise(c *cli.Context, launcher *daemon.Link) error {
	cmd := f.command(c)
	if cmd.Err != nil {
		return cmd.Start(c.Context) // which logs the refusal
	}
	stopSignals := make(chan os.Signal, 1)
	signal.Notify(stopSignals, syscall.SIGTERM, syscall.SIGINT)
	// These are caught and dropped. Were they ignored, the commands could inherit that.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGPIPE)

	warnings := &warningsFile{early: cmd.Warn}
	box, err := sandbox.Start(context.Background(), sandbox.Config{
		Profile: cmd.Profile, Labels: cmd.Labels, Trace: cmd.Trace, Idle: c.Duration("idle"),
		Warn: warnings.add, Events: warnings.addIfLoss,
	})
	if err != nil {
		return err
	}
	warnings.start(box.Name(), box.ID())
	if err := launcher.Release(box.ID()); err != nil {
		_, _ = box.Stop(0) // no one has learnt of it
		return err
	}
	go func() {
		<-stopSignals
		_, _ = box.Stop(defaultGrace)
	}()
	_, _ = box.Wait() // addIfLoss has noted a bad end
	return nil
}

// parseLabels reads the values of --label.
func parseLabels(entries []string) (map[string]string, error) {
	if len(entries) == 0 {
		return nil, nil
	}
	labels := map[string]string{}
	for _, entry := range entries {
		key, value, found := strings.Cut(entry, "=")
		if !found || key == "" {
			return nil, fmt.Errorf("--label: write %q as KEY=VALUE", entry)
		}
		labels[key] = value
	}
	return labels, nil
}
