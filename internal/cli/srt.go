package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/carrel-sandbox/carrel/internal/textutil"
	"github.com/carrel-sandbox/carrel/internal/tools/srt"
	"github.com/carrel-sandbox/carrel/profiles"
	"github.com/carrel-sandbox/carrel/sandbox"
)

func srtCommand() *cli.Command {
	return &cli.Command{
		Name:            "srt",
		Usage:           "act as srt, with its flags, its settings and its open reads",
		SkipFlagParsing: true,
		HideHelp:        true,
		Action:          func(c *cli.Context) error { return asSrt(c.Args().Slice()) },
	}
}

// asSrt exits as srt does: with the command's status, or with 1 and "Error:".
func asSrt(words []string) error {
	flags, err := parseSrtFlags(words)
	switch {
	case err != nil:
	case flags.help:
		_, err = fmt.Print(srtHelp)
	case flags.version:
		say("this is carrel " + version() + ", standing in for srt")
		_, err = fmt.Println(srt.Version)
	default:
		flags.debug = flags.debug || os.Getenv("SRT_DEBUG") != ""
		err = flags.run()
	}
	if _, ran := errors.AsType[exitStatus](err); ran || err == nil {
		return err
	}
	sayAsSrt("Error: " + err.Error())
	if status := sandbox.Status(err); status != sandbox.StatusRefused {
		return exitStatus(status)
	}
	return exitStatus(1)
}

// sayAsSrt writes a message without carrel's prefix, since programs look for srt's wording.
func sayAsSrt(text string) { _, _ = syscall.Write(2, []byte(textutil.Escape(text)+"\n")) }

//nolint:staticcheck,revive // srt's exact words
var errNoCommand = errors.New("No command specified. Use -c <command> or provide command arguments.")

func (f *srtFlags) run() error {
	var notes srt.Notes
	profile, job, err := f.open(&notes)
	if err != nil {
		sayAsSrt("Error: " + err.Error())
		sayAsSrt("Refusing to run with the built-in defaults, which would drop the rules that the file is there for.")
		return exitStatus(1)
	}
	f.printNotes(notes)
	profile.Weak.On = profile.Weak.On || f.weak
	profile.Backend = profiles.Text{Value: f.backend, Origin: profiles.Origin{Key: "--backend"}}
	cmd := &sandbox.Cmd{
		Profile: profile, Args: f.arguments(),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		StandIn: true, Warn: say,
	}
	if len(cmd.Args) == 0 && !f.dryRun {
		return errNoCommand
	}
	if err := srt.MakeTemporary(); err != nil {
		return err
	}
	if f.debug || f.dryRun {
		text, err := cmd.Describe()
		if f.dryRun {
			fmt.Print(text)
			return err
		}
		fmt.Fprint(os.Stderr, text)
	}
	updates, err := openControl(f.controlFD, profile, f.printNotes)
	if err != nil {
		return err
	}
	var manager *managerLink
	if job != nil {
		manager, err = linkToManager(*job, cmd)
		if err != nil {
			return err
		}
	}
	ctx, stop := context.WithCancelCause(context.Background())
	defer stop(nil)
	if err := cmd.Start(ctx); err != nil {
		return err
	}
	letGoOfFiles(cmd)
	if updates != nil {
		go updates.follow(cmd, stop)
	}
	if manager != nil {
		go manager.follow(cmd, stop)
	}
	result, err := cmd.Wait()
	if f.debug {
		report(result)
	}
	return cmp.Or(err, error(exitStatus(result.ExitCode)))
}

// open returns a job too if a SandboxManager has wrapped the command.
func (f *srtFlags) open(notes *srt.Notes) (*profiles.Profile, *srt.Job, error) {
	if f.manager == "" {
		profile, err := srt.Open(f.settings, notes)
		return profile, nil, err
	}
	var job srt.Job
	if err := json.Unmarshal([]byte(f.manager), &job); err != nil {
		return nil, nil, fmt.Errorf("--manager: %w", err)
	}
	profile, err := job.Open(notes)
	return profile, &job, err
}

func (f *srtFlags) printNotes(notes srt.Notes) {
	if f.debug {
		notes.Warnings = append(notes.Warnings, notes.Ignored...)
	}
	for _, note := range notes.Warnings {
		say(note)
	}
}

// arguments leave bash out where it would only execute the command.
func (f *srtFlags) arguments() []string {
	switch {
	case f.script != "":
		return []string{"bash", "-c", f.script}
	case len(f.command) == 0 || isProgram(f.command[0]):
		return f.command
	case len(f.command) == 1 && !isFile(f.command[0]):
		return []string{"bash", "-c", f.command[0]}
	}
	return append([]string{"bash", "-c", `"$@"`, "bash"}, f.command...)
}

func isFile(word string) bool {
	_, err := os.Stat(word)
	return err == nil && strings.Contains(word, "/")
}

// isProgram is false for a script with no #! line, which only a shell runs.
func isProgram(name string) bool {
	path, err := exec.LookPath(name)
	if err != nil {
		return false
	}
	// Non-blocking, in case an agent has put a FIFO there.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, 4)
	_, _ = file.ReadAt(start, 0)
	return bytes.HasPrefix(start, []byte("#!")) || string(start) == "\x7fELF"
}
