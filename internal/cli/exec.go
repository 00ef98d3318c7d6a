package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/carrel-sandbox/carrel/internal/server"
	"github.com/carrel-sandbox/carrel/internal/supervisor/control"
	"github.com/carrel-sandbox/carrel/internal/supervisor/remote"
	"github.com/carrel-sandbox/carrel/internal/supervisor/signals"
	"github.com/carrel-sandbox/carrel/internal/supervisor/stdio"
	"github.com/carrel-sandbox/carrel/internal/supervisor/tty"
	"github.com/carrel-sandbox/carrel/sandbox"
)

type execFlags struct{ env repeated }

func execCommand() *cli.Command {
	var f execFlags
	return &cli.Command{
		Name:      "exec",
		Usage:     "run a command in a running sandbox, or open a shell there",
		ArgsUsage: "NAME [--] [COMMAND [ARG...]]",
		Action:    f.exec,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "c", Usage: "run `SHELL_STRING` with sh"},
			&cli.StringFlag{Name: "cwd", Usage: "start in `DIR`, a path inside"},
			&cli.GenericFlag{Name: "env", Value: &f.env, Usage: "pass or set the variable `NAME[=VALUE]` (repeatable)"},
			&cli.DurationFlag{
				Name: "timeout", DefaultText: "none",
				Usage: "after `DURATION`, kill the command and all that it started",
			},
			boolFlag("json", "collect the output, and print one JSON object"),
			boolFlag("detach", "return once the command runs, and drop its output"),
			boolFlag("trace", "add refused files to the log, and to the hint after a failure"),
			boolFlag("quiet", "say nothing but errors"),
		},
	}
}

func (f *execFlags) exec(c *cli.Context) error {
	name, command, err := f.read(c)
	if err != nil {
		return err
	}
	// The sandbox gives each warning once, so a later command that the same limit kills needs one from here.
	saidKilled := false
	warn := func(text string) {
		saidKilled = saidKilled || strings.HasPrefix(text, killedPrefix)
		if !c.Bool("quiet") {
			say(text)
		}
	}
	if c.Bool("json") {
		return execCollecting(c, name, command, warn)
	}
	streams := streamsOf(command, os.Stdin, os.Stdout, os.Stderr)
	result, err := execRemotely(c, name, command, streams, warn)
	if err != nil {
		return err
	}
	if !c.Bool("quiet") {
		report(result)
	}
	if result.Reason != sandbox.ReasonExit && result.Reason != sandbox.ReasonSignal && !saidKilled {
		warn(killedPrefix + whyKilled(result.Reason, command))
	}
	if result.Signal != 0 {
		signals.Die(result.Signal)
	}
	return exitStatus(result.ExitCode)
}

const killedPrefix = "the command was killed: "

func whyKilled(reason sandbox.Reason, command remote.Command) string {
	if reason == sandbox.ReasonTime && command.Timeout > 0 {
		return fmt.Sprintf("its time ran out (--timeout %v)", command.Timeout)
	}
	return "the sandbox went over limits." + string(reason)
}

// read takes flags on both sides of the name. The command starts at the next word that is no flag.
func (f *execFlags) read(c *cli.Context) (name string, command remote.Command, err error) {
	if !c.Args().Present() {
		return "", command, errors.New("write `carrel exec NAME COMMAND`, or `carrel exec NAME` for a shell")
	}
	args, err := readFlags(c, c.Args().Tail())
	if err != nil {
		return "", command, err
	}
	args = withShell(c, args)
	command = remote.Command{
		Args: remote.Texts(args), Dir: remote.Text(c.String("cwd")), Env: remote.Texts(f.variables()),
		Timeout: c.Duration("timeout"), Trace: c.Bool("trace"), Detach: c.Bool("detach"),
	}
	switch {
	case command.Timeout < 0, command.Timeout == 0 && c.IsSet("timeout"):
		err = errors.New("--timeout: write a duration above zero, such as 30s")
	case c.IsSet("cwd") && len(command.Dir) == 0:
		err = errors.New("--cwd: the value is empty; is a shell variable unset?")
	case command.Detach && len(args) == 0:
		err = errors.New("--detach needs a command")
	}
	return c.Args().First(), command, err
}

// variables gives each bare name this process's value, and leaves it out if there is none.
func (f *execFlags) variables() (entries []string) {
	for _, entry := range f.env {
		if strings.Contains(entry, "=") || entry == "" {
			entries = append(entries, entry)
		} else if value, isSet := os.LookupEnv(entry); isSet {
			entries = append(entries, entry+"="+value)
		}
	}
	return entries
}

// execCollecting prints the object of --json. A command that cannot be run gets one too, as from a shell.
func execCollecting(c *cli.Context, name string, command remote.Command, warn func(string)) error {
	output := server.NewCollector(server.DefaultMaxOutput)
	var stdin io.Reader = os.Stdin
	if tty.Is(0) {
		stdin = nil
	}
	streams := streamsOf(command, stdin, &output.Stdout, &output.Stderr)
	result, err := execRemotely(c, name, command, streams, warn)
	outcome, err := output.Outcome(result, err, statusOf(err))
	if err != nil {
		return err
	}
	if err := printJSONLine(outcome); err != nil {
		return err
	}
	return exitStatus(outcome.Status)
}

// streamsOf returns a command's standard streams. Those of a detached one are /dev/null.
func streamsOf(command remote.Command, stdin io.Reader, stdout, stderr io.Writer) []stdio.Stream {
	if command.Detach {
		return []stdio.Stream{{Number: 0}, {Number: 1}, {Number: 2}}
	}
	return []stdio.Stream{{Number: 0, Reader: stdin}, {Number: 1, Writer: stdout}, {Number: 2, Writer: stderr}}
}

// execRemotely has the sandbox's supervisor run the command, and relays its streams and signals until it ends.
func execRemotely(
	c *cli.Context, name string, command remote.Command, streams []stdio.Stream, warn func(string),
) (result sandbox.Result, err error) {
	channel, err := openSession(c, name)
	if err != nil {
		return result, err
	}
	set, err := stdio.Open(streams, stdio.Rules{OnlyPipes: true})
	if err != nil {
		return result, err
	}
	job := signals.New(set.Terminal)
	process, err := startRemotely(channel, command, set, job, warn)
	if err != nil || command.Detach {
		_ = set.Close()
		return sandbox.Result{Reason: sandbox.ReasonExit}, err
	}
	set.Start()
	status := job.Wait(process)
	stillOpen, outputErr := set.Finish()
	process.Keep(stillOpen)
	job.End(status)
	err = process.Result(&result)
	if errors.Is(outputErr, syscall.EPIPE) {
		outputErr = nil // the reader wanted no more, and the command has had its SIGPIPE
	}
	return result, cmp.Or(err, outputErr)
}

func startRemotely(
	channel *remote.Channel, command remote.Command, set *stdio.Set, job *signals.Job, warn func(string),
) (*remote.Process, error) {
	command.Files = set.Files
	command.Foreground = set.StartsInForeground()
	process, err := channel.Exec(command, warn)
	if err != nil {
		return nil, err
	}
	if !command.Detach {
		job.Proxy() // while the supervisor starts the command
		// Or Go would end this process at a write to a closed stdout, before the command has ended.
		signal.Ignore(syscall.SIGPIPE)
	}
	if err := set.Attach(process.Terminal, process.SetForeground); err != nil {
		return nil, err
	}
	return process, process.Start()
}

func openSession(c *cli.Context, name string) (*remote.Channel, error) {
	line, err := control.Find(name)
	if err != nil {
		return nil, err
	}
	conn, err := line.Session(c.Context)
	if err != nil {
		return nil, err
	}
	return remote.NewChannel(conn), nil
}

// statusOf returns the exit status that stands for an error.
func statusOf(err error) int {
	if failure, ok := errors.AsType[*remote.Failure](err); ok {
		return failure.Status
	}
	return sandbox.Status(err)
}
