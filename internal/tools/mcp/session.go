package mcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/carrel-sandbox/carrel/internal/textutil"
	"github.com/carrel-sandbox/carrel/sandbox"
)

const (
	// maxText bounds what one call puts into a model's context.
	maxText    = 64 << 10
	maxEntries = 1000

	defaultTimeout = 2 * time.Minute
	maxTimeout     = 24 * time.Hour
)

// session carries out the tools.
type session struct {
	box   *sandbox.Sandbox
	shell *sandbox.Shell
}

func newSession(box *sandbox.Sandbox) *session { return &session{box, box.NewShell()} }

func (s *session) instructions() string {
	return "These tools work in one sandbox, which starts in " + s.box.Workdir() + ". It sees only some paths and " +
		"reaches only some hosts. A result says what was refused and why. Only the user can change the rules, " +
		"so tell them what you need."
}

func (s *session) runCommand(ctx context.Context, args arguments) (string, error) {
	timeout, err := args.timeout()
	if err != nil {
		return "", err
	}
	output := &excerpt{}
	// One writer for both streams keeps their order.
	command := sandbox.ShellCommand{Text: args.Command, Stdout: output, Stderr: output, Timeout: timeout}
	result, err := s.shell.Run(ctx, command)
	if err != nil {
		return "", err
	}
	return report(output.String(), result)
}

func (s *session) runCode(ctx context.Context, args arguments) (string, error) {
	interpreter, known := map[string]string{"python": "python3", "javascript": "node"}[args.Language]
	if !known {
		return "", errors.New("language must be python or javascript; use run_command for another")
	}
	timeout, err := args.timeout()
	if err != nil {
		return "", err
	}
	output := &excerpt{}
	process := s.box.Command(interpreter, "-")
	process.Stdin = strings.NewReader(args.Code)
	process.Stdout = output
	process.Stderr = output
	process.Timeout = timeout
	// Python would otherwise hold its output back, and lose it at a timeout.
	process.Env = []string{"PYTHONUNBUFFERED=1"}
	result, err := process.Run(ctx)
	if err != nil {
		return "", err
	}
	return report(output.String(), result)
}

func (a arguments) timeout() (time.Duration, error) {
	if a.Timeout < 0 || a.Timeout > maxTimeout.Seconds() {
		return 0, fmt.Errorf("timeout_seconds must be from 0 to %.0f", maxTimeout.Seconds())
	}
	if a.Timeout == 0 {
		return defaultTimeout, nil
	}
	return max(time.Millisecond, time.Duration(a.Timeout*float64(time.Second))), nil
}

func (s *session) readFile(_ context.Context, args arguments) (string, error) {
	file, err := s.box.OpenFile(args.Path, os.O_RDONLY, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data := make([]byte, maxText+1)
	size, err := file.ReadAt(data, args.Offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return "", err
	}
	note := ""
	if size > maxText {
		size = maxText
		for size > maxText-utf8.UTFMax && !utf8.RuneStart(data[size]) {
			size--
		}
		note = fmt.Sprintf("\n[The file goes on at offset %d.]", args.Offset+int64(size))
	}
	// A model that wrote back what it had read would destroy the bytes that JSON replaces.
	if !utf8.Valid(data[:size]) {
		return "", errors.New("this is not UTF-8 text; look at it with run_command")
	}
	return string(data[:size]) + note, nil
}

func (s *session) writeFile(_ context.Context, args arguments) (string, error) {
	write := func() error { return s.box.WriteFile(args.Path, []byte(args.Content), 0o644) }
	err := write()
	if folder, _ := path.Split(args.Path); errors.Is(err, fs.ErrNotExist) && folder != "" {
		err = s.box.MkdirAll(folder, 0o755)
		if err == nil {
			err = write()
		}
	}
	return fmt.Sprintf("Wrote %d bytes.", len(args.Content)), err
}

func (s *session) listDirectory(_ context.Context, args arguments) (string, error) {
	entries, truncated, err := s.box.ReadDir(args.Path, maxEntries)
	var text strings.Builder
	for _, entry := range entries {
		name := textutil.Escape(entry.Name)
		switch {
		case entry.Mode.IsDir():
			fmt.Fprintf(&text, "%s/\n", name)
		case entry.Target != "":
			fmt.Fprintf(&text, "%s -> %s\n", name, textutil.Escape(entry.Target))
		default:
			fmt.Fprintf(&text, "%s (%d bytes)\n", name, entry.Size)
		}
	}
	if truncated {
		fmt.Fprintf(&text, "[There are more than %d entries.]", maxEntries)
	}
	return text.String(), err
}
