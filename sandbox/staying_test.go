package sandbox_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/carrel-sandbox/carrel/sandbox"
)

func startSandbox(t *testing.T, config sandbox.Config) *sandbox.Sandbox {
	t.Helper()
	config.Profile = profile(t)
	box, err := sandbox.Start(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = box.Stop(0) })
	return box
}

func TestProcessesRunSideBySideInOneSandbox(t *testing.T) {
	box := startSandbox(t, sandbox.Config{})
	var running sync.WaitGroup
	for i := range 16 {
		running.Go(func() {
			name := "~/" + strings.Repeat("x", i+1)
			if err := box.WriteFile(name, []byte(name), 0o600); err != nil {
				t.Error(err)
			}
			p := box.Command("sh", "-c", "cat "+name+" -; exit 3")
			p.Stdin = strings.NewReader(" in")
			if output, result, err := p.Output(t.Context()); string(output) != name+" in" || result.ExitCode != 3 || err != nil {
				t.Errorf("got %q, %+v and %v", output, result, err)
			}
			slow := box.Command("sleep", "600")
			slow.Timeout = time.Millisecond
			if result, err := slow.Run(t.Context()); result.ExitCode != sandbox.StatusTimedOut || err != nil {
				t.Errorf("got %+v and %v", result, err)
			}
		})
	}
	running.Wait()
	if entries, more, err := box.ReadDir("~", 10); len(entries) != 10 || !more || err != nil {
		t.Errorf("got %v, %v and %v", entries, more, err)
	}
	if _, err := box.ReadFile("~/missing"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func TestAContextKillsOneProcessAndStopTheRest(t *testing.T) {
	box := startSandbox(t, sandbox.Config{})
	ctx, cancel := context.WithCancel(t.Context())
	first, second := box.Command("sleep", "600"), box.Command("sleep", "600")
	if err := errors.Join(first.Start(ctx), second.Start(t.Context())); err != nil {
		t.Fatal(err)
	}
	cancel()
	if result, err := first.Wait(); !errors.Is(err, context.Canceled) || result.Signal != syscall.SIGKILL {
		t.Errorf("got %+v and %v", result, err)
	}
	if result, err := box.Stop(time.Minute); result.Reason != sandbox.ReasonStop || err != nil {
		t.Errorf("got %+v and %v", result, err)
	}
	if result, err := second.Wait(); result.Signal != syscall.SIGTERM || err != nil {
		t.Errorf("got %+v and %v", result, err)
	}
	_, statErr := box.Stat(".")
	for _, err := range []error{box.Command("true").Start(t.Context()), statErr, box.Grant(sandbox.Grant{})} {
		if !errors.Is(err, sandbox.ErrNotRunning) {
			t.Errorf("got %v", err)
		}
	}
}

func TestARunningProcessKeepsASandboxFromBeingIdle(t *testing.T) {
	// The timer runs from the start, so the process must be quick enough. A longer time is tried if it is not.
	for idle := 20 * time.Millisecond; ; idle *= 2 {
		box := startSandbox(t, sandbox.Config{Idle: idle})
		result, err := box.Command("sleep", fmt.Sprint(3*idle.Seconds())).Run(t.Context())
		if errors.Is(err, sandbox.ErrNotRunning) {
			continue
		}
		ended, endErr := box.Wait()
		if result.ExitCode != 0 || err != nil || ended.Reason != sandbox.ReasonIdle || endErr != nil {
			t.Errorf("the process gave %+v and %v, and the sandbox %+v and %v", result, err, ended, endErr)
		}
		return
	}
}

func TestCallbacksMayActOnTheSandbox(t *testing.T) {
	cmd := sandbox.Command(profile(t), "sh", "-c", `trap 'exit 9' USR1; : > .envrc; curl -sf http://other.test/; while :; do sleep 0.01; done`)
	var kinds []string
	granted := make(chan error, 1)
	cmd.Events = func(e sandbox.Event) {
		kinds = append(kinds, e.Kind)
		if e.Kind == "connect" {
			granted <- cmd.Grant(sandbox.Grant{Allow: []string{"other.test"}})
		}
	}
	cmd.Warn = func(string) {
		if err := errors.Join(<-granted, cmd.Signal(syscall.SIGUSR1)); err != nil {
			t.Error(err)
		}
	}
	result, err := cmd.Run(t.Context())
	if got := strings.Join(kinds, " "); result.ExitCode != 9 || err != nil || !strings.Contains(got, "grant") || !strings.HasSuffix(got, " exit") {
		t.Errorf("got %+v and %v, after %s", result, err, got)
	}
}

func TestACallDuringTheStartIsToldSo(t *testing.T) {
	cmd := sandbox.Command(profile(t), "true")
	var once sync.Once
	var early error
	// The first access is the command's own exec, which Start is still waiting for.
	cmd.Observe = func(sandbox.Access) {
		once.Do(func() { _, early = cmd.Sandbox().Stat("/usr") })
	}
	if _, err := cmd.Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	if !errors.Is(early, sandbox.ErrNotRunning) || !strings.Contains(early.Error(), "still starting") {
		t.Errorf("a call during the start gave %v", early)
	}
	if _, late := cmd.Sandbox().Stat("/usr"); late == nil || !strings.Contains(late.Error(), "has ended") {
		t.Errorf("a call after the end gave %v", late)
	}
}
