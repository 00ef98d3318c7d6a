package e2e

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"
)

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

func (w *world) prints(script, want string) {
	w.Helper()
	if got := w.sh(script); got != want {
		w.Errorf("%s: got %q, want %q", script, clip(got), clip(want))
	}
}
