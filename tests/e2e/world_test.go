package e2e

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	// patience only keeps a broken test from hanging. Nothing is timed against it.
	patience = 4 * time.Minute
)

const usualPath = "/usr/local/bin:/usr/bin:/bin"

// systemPath starts with the folder of the bubblewrap under test, if one is named.
var systemPath = strings.TrimPrefix(os.Getenv("CARREL_E2E_BWRAP")+":"+usualPath, ":")

// world is one test's machine: a home folder, and a workspace that is the working directory.
type world struct {
	*testing.T
	root, home, workspace string
	env                   []string
}

func newWorld(t *testing.T) *world {
	t.Helper()
	t.Parallel()
	return newSerialWorld(t)
}

// newSerialWorld is for a test that no other may run beside.
func newSerialWorld(t *testing.T) *world {
	t.Helper()
	root, err := os.MkdirTemp(scratch, "carrel-world")
	check(t, err)
	t.Cleanup(func() {
		_ = exec.Command("chmod", "-R", "u+rwx", root).Run()
		check(t, os.RemoveAll(root))
	})
	w := &world{T: t, root: root}
	w.home, w.workspace = w.folder("../home"), w.folder(".")
	w.env = []string{"HOME=" + w.home, "PATH=" + systemPath, "LC_ALL=C"}
	return w
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// path makes a name absolute. Names start at the workspace, and ".." is the world's root.
func (w *world) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(w.root, "workspace", name)
}

func (w *world) folder(name string) string {
	w.Helper()
	check(w, os.MkdirAll(w.path(name), 0o755))
	return w.path(name)
}

func (w *world) file(name, text string) string {
	w.Helper()
	w.folder(filepath.Dir(name))
	mode := os.FileMode(0o644)
	if strings.HasPrefix(text, "#!") {
		mode = 0o755
	}
	// Held so that no other test forks while the file is open, which would make it "text busy".
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	check(w, os.WriteFile(w.path(name), []byte(text), mode))
	return w.path(name)
}

func (w *world) link(name, target string) string {
	w.Helper()
	w.folder(filepath.Dir(name))
	check(w, os.Symlink(target, w.path(name)))
	return w.path(name)
}

func (w *world) contents(name string) string {
	w.Helper()
	data, err := os.ReadFile(w.path(name))
	check(w, err)
	return string(data)
}

// profile writes a profile outside the workspace, and returns the flags that use it.
func (w *world) profile(format string, args ...any) []string {
	w.Helper()
	folder, err := os.MkdirTemp(w.root, "profile")
	check(w, err)
	return []string{"-p", w.file(filepath.Join(folder, "agent.yaml"), fmt.Sprintf(format, args...))}
}

// host is a command outside any sandbox.
func (w *world) host(name string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	w.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = w.workspace, slices.Clone(w.env), 5*time.Second
	cmd.Cancel = func() error {
		// A Go program that hangs then prints its stacks. If that does not end it, it is killed after WaitDelay.
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return cmd.Process.Signal(syscall.SIGTRAP)
		}
		return cmd.Process.Kill()
	}
	return cmd
}

func carrel() string { return filepath.Join(tools, "carrel") }
func probe() string  { return filepath.Join(tools, "probe") }

// command is `carrel run`, with the probe granted.
func (w *world) command(flags []string, args ...string) *exec.Cmd {
	return w.host(carrel(), slices.Concat([]string{"run", "--read", probe()}, backendFlags, flags, args)...)
}

// shell runs a script outside, in which `inside` is `carrel run` with flags.
func (w *world) shell(flags []string, script string) *exec.Cmd {
	return w.host(program(w.T, "bash"), "-c", w.defineInside(flags)+"\n"+script)
}

func (w *world) defineInside(flags []string) string {
	launcher := w.file("../bin/inside", "#!/bin/sh\nexec '"+strings.Join(w.command(flags).Args, "' '")+"' \"$@\"\n")
	return "PATH=$PATH:" + filepath.Dir(launcher) + "; probe=" + probe()
}

type result struct {
	t              testing.TB
	stdout, stderr string
	state          *os.ProcessState
}

func (w *world) finish(cmd *exec.Cmd) result {
	w.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil || errors.Is(err, exec.ErrWaitDelay) {
		w.Fatal(err)
	}
	return result{w, stdout.String(), stderr.String(), cmd.ProcessState}
}

func (w *world) run(flags []string, args ...string) result {
	w.Helper()
	return w.finish(w.command(flags, args...))
}

func (r result) want(status int, stdout string) result {
	r.t.Helper()
	if r.state.ExitCode() != status || r.stdout != stdout {
		r.t.Errorf("got %v and %q, want status %d and %q; stderr: %s", r.state, clip(r.stdout), status,
			clip(stdout), r.stderr)
	}
	return r
}

func clip(text string) string { return text[:min(len(text), 2000)] }

func (r result) succeeds() result {
	r.t.Helper()
	if !r.state.Success() {
		r.t.Fatalf("%v; stdout: %s; stderr: %s", r.state, r.stdout, r.stderr)
	}
	return r
}

// says checks stderr.
func (r result) says(parts ...string) result {
	r.t.Helper()
	contains(r.t, r.stderr, parts...)
	return r
}

func (r result) saysNothing() {
	r.t.Helper()
	if r.stderr != "" {
		r.t.Errorf("unexpected stderr: %s", r.stderr)
	}
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from: %s", part, text)
		}
	}
}

// refuses checks that carrel gives 125, names the cause, and runs nothing.
func (w *world) refuses(flags []string, parts ...string) {
	w.Helper()
	w.run(flags, "echo", "it ran").want(125, "").says("carrel: ").says(parts...)
}

// steps are probe verbs, each followed by the line that it must give.
type steps []string

func (s steps) verbs() (verbs []string) {
	for pair := range slices.Chunk(s, 2) {
		verbs = append(verbs, pair[0])
	}
	return verbs
}

func (w *world) probes(flags []string, s steps) result {
	w.Helper()
	return w.run(flags, append([]string{probe()}, s.verbs()...)...).gives(s)
}

// probesOutside is the control for a wall that no profile can lift.
func (w *world) probesOutside(s steps) {
	w.Helper()
	w.finish(w.host(probe(), s.verbs()...)).gives(s)
}

func (r result) gives(s steps) result {
	r.t.Helper()
	lines := strings.Split(strings.TrimSuffix(r.succeeds().stdout, "\n"), "\n")
	if len(lines) != len(s)/2 {
		r.t.Fatalf("got %d lines for %d steps: %q", len(lines), len(s)/2, lines)
	}
	for i, line := range lines {
		if line != s[2*i+1] {
			r.t.Errorf("%s: got %q, want %q", clip(s[2*i]), clip(line), s[2*i+1])
		}
	}
	return r
}

// running is a command that the test talks to.
type running struct {
	*exec.Cmd
	w      *world
	input  io.WriteCloser
	output *bufio.Reader
	stderr bytes.Buffer
}

func (w *world) start(cmd *exec.Cmd) *running {
	w.Helper()
	r := &running{Cmd: cmd, w: w}
	output, err := cmd.StdoutPipe()
	check(w, err)
	r.input, err = cmd.StdinPipe()
	check(w, err)
	r.output, cmd.Stderr = bufio.NewReader(output), &r.stderr
	check(w, cmd.Start())
	w.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	return r
}

func (w *world) startProbe(flags []string, verbs ...string) *running {
	w.Helper()
	return w.start(w.command(flags, append([]string{probe()}, verbs...)...))
}

func (r *running) line() string {
	r.w.Helper()
	line, err := r.output.ReadString('\n')
	if err != nil {
		_ = r.Wait()
		r.w.Fatalf("%v after %q; %v; stderr: %s", err, line, r.ProcessState, &r.stderr)
	}
	return strings.TrimSuffix(line, "\n")
}

func (r *running) expect(lines ...string) *running {
	r.w.Helper()
	for _, want := range lines {
		if got := r.line(); got != want {
			r.w.Fatalf("got %q, want %q", got, want)
		}
	}
	return r
}

func (r *running) send(text string) *running {
	r.w.Helper()
	_, err := io.WriteString(r.input, text)
	check(r.w, err)
	return r
}

// proceed ends the probe's verb "wait".
func (r *running) proceed() *running {
	r.w.Helper()
	return r.send("\n").expect("ok")
}

func (r *running) end() result {
	r.input.Close()
	rest, _ := io.ReadAll(r.output)
	_ = r.Wait()
	return result{r.w, string(rest), r.stderr.String(), r.ProcessState}
}

func (w *world) eventually(what string, holds func() bool) {
	w.Helper()
	for deadline := time.Now().Add(patience / 8); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatal("never saw " + what)
		}
	}
}
