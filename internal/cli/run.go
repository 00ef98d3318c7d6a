package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/supervisor/signals"
	"github.com/carrel-sandbox/carrel/sandbox"
)

// sandboxFlags are those that run and start share.
type sandboxFlags struct {
	profileFlags
	labels repeated
}

func (f *sandboxFlags) flags() []cli.Flag {
	return append(f.profileFlags.flags(),
		&cli.StringFlag{Name: "backend", Usage: "build the sandbox with `BACKEND`: auto, native, bwrap, landlock or seatbelt"},
		boolFlag("weak", "accept a weak backend's losses"),
		&cli.StringFlag{Name: "log", Usage: "append every decision to `FILE`, or to /dev/fd/N"},
		&cli.GenericFlag{Name: "label", Value: &f.labels, Usage: "label the agent `KEY=VALUE`, for ps and stop (repeatable)"},
		boolFlag("trace", "add refused files to the log, and to the hint after a failure"),
		boolFlag("quiet", "say nothing but errors"),
		boolFlag("dry-run", "print the sandbox and run nothing"),
	)
}

// command returns a Cmd with no arguments yet. A bad flag or profile is its Err.
func (f *sandboxFlags) command(c *cli.Context) *sandbox.Cmd {
	cmd := &sandbox.Cmd{Trace: c.Bool("trace")}
	if !c.Bool("quiet") {
		cmd.Warn = say
	}
	var profileErr, labelsErr error
	cmd.Profile, profileErr = f.load(c)
	cmd.Labels, labelsErr = parseLabels(f.labels)
	cmd.Err = cmp.Or(profileErr, labelsErr)
	return cmd
}

func describe(cmd *sandbox.Cmd) error {
	text, err := cmd.Describe()
	fmt.Print(text)
	return err
}

type runFlags struct {
	sandboxFlags
	keep repeated
}

func runCommand() *cli.Command {
	var f runFlags
	return &cli.Command{
		Name:      "run",
		Usage:     "run a command in a sandbox",
		ArgsUsage: "[--] COMMAND [ARG...]",
		Action:    f.run,
		Flags: append(f.flags(),
			&cli.StringFlag{Name: "c", Usage: "run `SHELL_STRING` with sh"},
			&cli.GenericFlag{Name: "keep-fd", Value: &f.keep, Usage: "pass descriptor `N` to the command (repeatable)"},
		),
	}
}

// withShell puts sh in front of the arguments, if there is a flag -c.
func withShell(c *cli.Context, args []string) []string {
	if c.IsSet("c") {
		return append([]string{"/bin/sh", "-c", c.String("c")}, args...)
	}
	return args
}

func (f *runFlags) run(c *cli.Context) error {
	cmd := f.command(c)
	cmd.Args = withShell(c, c.Args().Slice())
	cmd.Stdin = os.Stdin
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	cmd.StandIn = true
	cmd.Err = cmp.Or(cmd.Err, f.keepFiles(cmd))
	if c.Bool("dry-run") {
		return describe(cmd)
	}
	if len(cmd.Args) == 0 {
		return cmp.Or(cmd.Err, errors.New("no command given; write `carrel run COMMAND`, or `carrel run -c STRING`"))
	}
	if err := cmd.Start(c.Context); err != nil {
		return err
	}
	letGoOfFiles(cmd)
	result, err := cmd.Wait()
	if cmd.Warn != nil {
		report(result)
	}
	if cmd.Warn != nil && result.ExitCode != 0 {
		hintAtAgent(cmd)
	}
	if err == nil && result.Signal != 0 {
		signals.Die(result.Signal)
	}
	return cmp.Or(err, error(exitStatus(result.ExitCode)))
}

func (f *runFlags) keepFiles(cmd *sandbox.Cmd) error {
	cmd.ExtraFiles = map[int]*os.File{}
	for _, word := range f.keep {
		fd, err := strconv.Atoi(word)
		if err != nil || fd < 0 {
			return fmt.Errorf("--keep-fd: %q is not the number of a descriptor", word)
		}
		// One that closes on exec is carrel's own: the caller's would not have got here.
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err != nil || flags&unix.FD_CLOEXEC != 0 {
			return fmt.Errorf("--keep-fd: descriptor %d is not open; open it for carrel, as in %[1]d<file", fd)
		}
		if fd > 2 && cmd.ExtraFiles[fd] == nil {
			cmd.ExtraFiles[fd] = os.NewFile(uintptr(fd), "descriptor "+word)
		}
	}
	return nil
}

// letGoOfFiles leaves the command alone with its pipes, so that the other end
// sees it close them.
func letGoOfFiles(cmd *sandbox.Cmd) {
	for _, file := range cmd.ExtraFiles {
		file.Close()
	}
	null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	_ = unix.Dup2(null, unix.Stdin)
	_ = unix.Dup2(null, unix.Stdout)
	unix.Close(null)
}
