package seatbelt

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/workspace/private"
	"github.com/carrel-sandbox/carrel/mount"
)

// fakeSandboxExec takes sandbox-exec's arguments, and confines nothing.
const fakeSandboxExec = `#!/bin/sh
case "$2" in *"(deny default"*) ;; *) echo "no profile" >&2; exit 65 ;; esac
while [ "$1" != -- ]; do shift 2; done
shift
exec "$@"
`

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// start returns a running script, and what it writes to descriptors 1 and 7.
func start(t *testing.T, script string) (*process, *os.File) {
	t.Helper()
	folder := must(filepath.EvalSymlinks(t.TempDir()))
	output, input, err := os.Pipe()
	must(0, err)
	defer input.Close()
	must(0, os.WriteFile(folder+"/sandbox-exec", []byte(fakeSandboxExec), 0o700))
	spec := &backend.Spec{Plan: &mount.Plan{}, Run: "test", Scratch: private.Folder(folder + "/scratch")}
	command := backend.Command{
		Dir: folder, Program: "/bin/sh", Args: []string{"sh", "-c", script}, Env: []string{"WORD=hello", "PATH=/usr/bin:/bin"},
		Files: []backend.File{{Number: 0, Source: backend.Null}, {Number: 1, HostFD: int(input.Fd())}, {Number: 7, HostFD: int(input.Fd())}},
	}
	must(0, spec.Scratch.Create(spec.Plan))
	s := newSandbox(spec, folder+"/sandbox-exec")
	t.Cleanup(func() { s.Close() })
	must(s.Ready())
	b, _ := must(s.NewProcess(command)).(*process)
	must(0, b.Start())
	return b, output
}

func TestTheKeeperPassesFilesSignalsAndStatus(t *testing.T) {
	b, output := start(t, `trap 'echo "$WORD" >&7; exit 7' TERM; sleep 600 & kill -STOP $$; echo on; wait`)
	if status := b.Next(); !status.Stopped() && !status.Continued() { // macOS reads SIGSTOP as the latter
		t.Fatalf("got %#x, want a stop", status)
	}
	b.Signal(syscall.SIGCONT, backend.Group)
	must(io.ReadFull(output, make([]byte, len("on\n"))))
	b.Signal(syscall.SIGTERM, backend.OnlyCommand)
	// The pipe ends only if the sleep is killed too.
	if status, said := b.Next(), string(must(io.ReadAll(output))); status.ExitStatus() != 7 || said != "hello\n" {
		t.Errorf("got %#x and %q", status, said)
	}
}

func TestTheKeeperCleansUpAfterADeadSupervisor(t *testing.T) {
	b, output := start(t, "sleep 600")
	b.orders.Close()
	must(io.ReadAll(output))
	b.sandbox.Close()
	if _, err := os.Stat(string(b.sandbox.spec.Scratch)); !os.IsNotExist(err) {
		t.Errorf("the scratch folder is still there: %v", err)
	}
}

func TestARefusedProfileRunsNothing(t *testing.T) {
	b := newSandbox(&backend.Spec{Plan: &mount.Plan{}, Run: "test", Scratch: "/scratch"}, "/usr/bin/false")
	if _, err := b.Ready(); err == nil || !strings.Contains(err.Error(), "refused the profile") {
		t.Errorf("got %v", err)
	}
}

func TestDenialsAreReadFromTheSystemLog(t *testing.T) {
	for line, want := range map[string]backend.Access{
		`{"eventMessage":"Sandbox: cat(12) deny(1) file-read-data /a b\ntag"}`:    {Act: backend.Read, Path: "/a b"},
		`{"eventMessage":"Sandbox: sh(12) deny(1) file-write-create /c\ntag"}`:    {Act: backend.Write, Path: "/c"},
		`{"eventMessage":"Sandbox: sh(12) deny(1) mach-lookup com.apple.x\ntag"}`: {},
		`Filtering the log data`: {},
	} {
		if got, ok := parseDenial([]byte(line)); ok != (want.Path != "") || ok && got != want {
			t.Errorf("%s: got %v, %v", line, got, ok)
		}
	}
}
