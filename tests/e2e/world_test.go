package e2e

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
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

func (w *world) run(flags []string, args ...string) result {
	w.Helper()
	return w.finish(w.command(flags, args...))
}

func (w *world) eventually(what string, holds func() bool) {
	w.Helper()
	for deadline := time.Now().Add(patience / 8); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatal("never saw " + what)
		}
	}
}

// sh runs a script outside, and returns its output.
func (w *world) sh(script string) string {
	w.Helper()
	return w.finish(w.host("sh", "-ec", script)).succeeds().stdout
}

func (w *world) carrel(args ...string) result {
	w.Helper()
	return w.finish(w.host(carrel(), args...))
}

// newName is unique, as all of a user's runs share one set of names.
func newName() string { return "Agent" + rand.Text()[:8] }

func named(name string, flags ...[]string) []string {
	return append(slices.Concat(flags...), "--name", name)
}

func (w *world) exists(name string) bool {
	_, err := os.Lstat(w.path(name))
	return err == nil
}
