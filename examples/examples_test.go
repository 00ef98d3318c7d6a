// Package examples_test runs the examples that call the carrel command.
package examples_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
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

// need fails in CI, where scripts/setup has installed all.
func need(t *testing.T, program string) {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil && os.Getenv("CI") != "" {
		t.Fatal(err)
	} else if err != nil {
		t.Skipf("%s is not installed; scripts/setup installs it", program)
	}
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

func TestExecutorInPython(t *testing.T) {
	need(t, "python3")
	testExecutor(t, "python3", "executor/executor.py")
}

func TestExecutorInTypeScript(t *testing.T) {
	const compiler = "executor/node_modules/.bin/tsc"
	need(t, "python3")
	need(t, compiler)
	built := t.TempDir()
	if stdout, stderr, err := run("", compiler, "-p", "executor", "--outDir", built); err != nil {
		t.Fatal(err, stdout, stderr)
	}
	if err := os.WriteFile(built+"/package.json", []byte(`{"type": "module"}`), 0o600); err != nil {
		t.Fatal(err)
	}
	testExecutor(t, "node", built+"/main.js")
}

type violation struct{ Kind, Target string }

func testExecutor(t *testing.T, executor ...string) {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "a page")
	}))
	defer site.Close()
	host := site.Listener.Addr().String()
	source, err := filepath.Abs("executor/executor.py")
	if err == nil {
		source, err = filepath.EvalSymlinks(source)
	}
	if err != nil {
		t.Fatal(err)
	}
	fetch := fmt.Sprintf("import os, urllib.request as r\ndel os.environ['no_proxy'], os.environ['NO_PROXY']\n"+
		"print(r.urlopen(%q).read().decode())", site.URL)
	for name, c := range map[string]struct {
		code, flags    string
		output, reason string
		status         int
		violation      violation
	}{
		"output": {
			code: "import sys\nprint('é', 6 * 7)\nsys.exit('no')", output: "é 42\nno\n", reason: "exit", status: 1,
		},
		"an allowed host": {code: fetch, flags: "--allow " + host, output: "a page\n", reason: "exit"},
		"another host": {
			code: fetch, output: "HTTP Error 403", reason: "exit", status: 1, violation: violation{"connect", host},
		},
		"a file": {
			code: fmt.Sprintf("open(%q)", source), output: source, reason: "exit", status: 1,
			violation: violation{"read", source},
		},
		"time": {code: "import time\ntime.sleep(600)", flags: "--seconds 0.2", reason: "time", status: 124},
		"memory": {
			code:   "import os, time\nfor _ in range(3): os.fork()\nhoard = b'x' * (100 << 20)\ntime.sleep(600)",
			reason: "memory", status: 137,
		},
		"a flood": {
			code: "import os\ntry:\n while True: print('x' * 9999)\nexcept OSError: os._exit(3)", output: "xxx",
			reason: "exit", status: 3,
		},
		"a forged end": {
			code: "import os\nprint(sorted(os.listdir('/dev/fd')))\nos._exit(124)", output: "['0', '1', '2', '3']\n",
			reason: "exit", status: 124,
		},
	} {
		t.Run(name, func(t *testing.T) {
			var got struct {
				Output, Reason string
				Status         int
				Violations     []violation
			}
			stdout, stderr, err := run(c.code, slices.Concat(executor, strings.Fields("--seconds 120 "+c.flags))...)
			if err != nil || json.Unmarshal([]byte(stdout), &got) != nil {
				t.Fatal(err, stdout, stderr)
			}
			if !strings.Contains(got.Output, c.output) || len(got.Output) > 1<<20 || got.Reason != c.reason ||
				got.Status != c.status {
				t.Errorf("got %.2000q, %s, %d", got.Output, got.Reason, got.Status)
			}
			if c.violation != (violation{}) && !slices.Contains(got.Violations, c.violation) || c.status == 0 &&
				slices.Contains(got.Violations, violation{"connect", host}) {
				t.Errorf("got the violations %v", got.Violations)
			}
		})
	}
	if stdout, stderr, err := run("print(1)", append(executor, "--allow", "https://a.test/")...); err == nil ||
		stdout != "" || !strings.Contains(stderr, "is a web address") {
		t.Errorf("a bad rule gave %v, %q, %s", err, stdout, stderr)
	}
}
