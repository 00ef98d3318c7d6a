// Package examples_test runs the examples that call the carrel command.
package examples_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestMain(m *testing.M) {
	bin, err := os.MkdirTemp("", "carrel-examples")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(bin)
	if output, err := exec.Command("../scripts/build", bin+"/carrel").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v: %s", err, output))
	}
	os.Setenv("PATH", bin+":/usr/bin:/bin:"+os.Getenv("PATH"))
	m.Run()
}

func run(stdin string, args ...string) (stdout, stderr string, err error) {
	var complaints strings.Builder
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &complaints
	output, err := cmd.Output()
	return string(output), complaints.String(), err
}

func TestFleet(t *testing.T) {
	fleet := t.TempDir()
	// Twice, so that every agent's notes are there to be looked for.
	const job = `echo "$CARREL" >notes; cat "$FLEET"/agents/*/notes >"$FLEET/results/$CARREL"`
	for range 2 {
		if _, stderr, err := run("", "fleet/run", fleet, "alice,bob,carol", "sh", "-c", job); err != nil ||
			!strings.Contains(stderr, "apart: 3 agents") {
			t.Fatalf("%v: %s", err, stderr)
		}
	}
	for _, name := range []string{"alice", "bob", "carol"} {
		if seen, err := os.ReadFile(filepath.Join(fleet, "results", name)); string(seen) != name+"\n" {
			t.Errorf("%s saw %q, %v", name, seen, err)
		}
	}
	if _, _, err := run("", "fleet/run", fleet, "alice,bob", "sh", "-c",
		`[ "$CARREL" = bob ] || exit 7`); fmt.Sprint(err) != "exit status 7" {
		t.Errorf("a failing agent gave %v", err)
	}
	if stdout, stderr, err := run("", "fleet/run", fleet, "alice,../bob", "echo", "ran"); err == nil || stdout != "" ||
		!strings.Contains(stderr, "plain word") {
		t.Errorf("a bad name gave %v, %q, %s", err, stdout, stderr)
	}
}
