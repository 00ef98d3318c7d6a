// Package e2e drives the real binary with real clients.
//
// The suite moves into a network namespace of its own, so nothing that it sends
// can leave the machine. Started as root, it runs as root and again as an
// ordinary user.
package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// The variables by which the suite talks to its own copies.
const (
	// toolsVariable names a folder with carrel, probe and the suite itself, built already.
	toolsVariable = "CARREL_E2E_TOOLS"
	stageVariable = "CARREL_E2E_STAGE"
)

const (
	stageIsolate = "isolate"
	// stageIsolated has its own network. stagePlain is for hosts that allow none.
	stageIsolated = "isolated"
	stagePlain    = "plain"
)

var tools, stage = os.Getenv(toolsVariable), os.Getenv(stageVariable)

func TestMain(m *testing.M) {
	// A shell ignores these in a background job, and so would every program that a test starts.
	for _, inherited := range []os.Signal{syscall.SIGINT, syscall.SIGHUP} {
		if signal.Ignored(inherited) {
			signal.Notify(make(chan os.Signal, 1), inherited)
		}
	}
	var err error
	switch stage {
	case "":
		err = buildAndRun()
	case stageIsolate:
		err = isolateAndRun()
	default:
		os.Exit(m.Run())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "e2e:", err)
		os.Exit(1)
	}
}

func buildAndRun() (err error) {
	if tools == "" {
		tools, err = os.MkdirTemp(scratch, "carrel-tools")
		if err != nil {
			return err
		}
		defer os.RemoveAll(tools)
		if output, err := exec.Command("../../scripts/build-test-tools", tools).CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
	}
	return startIsolated()
}

// suite returns the command that runs this suite again, with the same flags, at another stage.
func suite(next string) *exec.Cmd {
	var flags []string
	for _, flag := range os.Args[1:] {
		// The log file is the go command's, and an ordinary user cannot write it.
		if !strings.HasPrefix(flag, "-test.testlogfile") {
			flags = append(flags, flag)
		}
	}
	cmd := exec.Command(filepath.Join(tools, "e2e"), flags...)
	cmd.Dir = "/"
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), toolsVariable+"="+tools, stageVariable+"="+next)
	return cmd
}

// lacks skips a test that needs something which this host cannot offer at all.
// The test must be in tests/skips.txt, or the skip fails CI.
func lacks(t *testing.T, what string) {
	t.Helper()
	t.Skip("this host lacks " + what)
}

// program finds a client or server that scripts/setup installs. In CI it must be there.
func program(t *testing.T, name string) string {
	t.Helper()
	folders := []string{
		"/usr/lib/postgresql/*/bin", "/usr/bin", "/bin", "/usr/sbin", "/usr/local/bin", filepath.Join(tools, "go/bin"),
	}
	for _, folder := range folders {
		if found, _ := filepath.Glob(filepath.Join(folder, name)); len(found) > 0 {
			return found[0]
		}
	}
	if os.Getenv("CI") != "" {
		t.Fatalf("%s is not installed", name)
	}
	t.Skipf("%s is not installed; scripts/setup installs it", name)
	return ""
}
