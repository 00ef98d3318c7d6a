package sdk

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"testing"
)

// carrel is the binary, in a folder that any user can read.
var carrel string

func TestMain(m *testing.M) {
	folder, err := os.MkdirTemp("", "carrel-sdk")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(folder)
	_ = os.Chmod(folder, 0o755)
	carrel = folder + "/carrel"
	if output, err := exec.Command("../scripts/build", carrel).CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v: %s", err, output))
	}
	os.Setenv("CARREL_BINARY", carrel)
	os.Setenv("PYTHONDONTWRITEBYTECODE", "1")
	// The system's tools start faster than those behind a version manager.
	os.Setenv("PATH", "/usr/bin:/bin:"+os.Getenv("PATH")+":/usr/sbin")
	m.Run()
}

// need fails in CI, where scripts/setup has installed all.
func need(t *testing.T, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil && os.Getenv("CI") != "" {
		t.Fatal(err)
	}
	if err != nil {
		t.Skipf("%s is not installed; scripts/setup installs it", program)
	}
	return path
}

// run returns what a command prints, which must succeed.
func run(t *testing.T, folder string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Dir = folder
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%q: %v\n%s%s", args, err, output, &stderr)
	}
	return string(output)
}

const compiler = "typescript/node_modules/.bin/tsc"

var compile = sync.OnceValues(func() ([]byte, error) {
	_ = os.RemoveAll("typescript/build")
	return exec.Command(compiler, "-p", "typescript").CombinedOutput()
})

// compileTypeScript checks the types too.
func compileTypeScript(t *testing.T) {
	t.Helper()
	need(t, compiler)
	if output, err := compile(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func TestThePythonSDK(t *testing.T) {
	t.Parallel()
	// unittest succeeds if it finds no test.
	const suite = "import sys, unittest\nresult = unittest.main(None, exit=False).result\n" +
		"sys.exit(result.testsRun == 0 or bool(result.skipped) or not result.wasSuccessful())"
	args := []string{need(t, "python3"), "-c", suite}
	run(t, "python", args...)
	if os.Getuid() == 0 {
		copied := filepath.Dir(carrel) + "/python"
		run(t, ".", "cp", "-R", "--no-preserve=mode", "python", copied)
		ordinary := []string{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "env", "HOME=/nonexistent"}
		run(t, copied, append(ordinary, args...)...)
	}
}

func TestTheTypeScriptSDK(t *testing.T) {
	t.Parallel()
	compileTypeScript(t)
	files, _ := filepath.Glob("typescript/build/test/*.test.js")
	report := run(t, ".", append([]string{"node", "--test", "--test-reporter=tap", "--test-timeout=300000"}, files...)...)
	if !regexp.MustCompile(`(?m)^# pass [1-9]`).MatchString(report) {
		t.Errorf("no test ran:\n%s", report)
	}
}

func TestTheProfilesTypesAreCurrent(t *testing.T) {
	fresh := t.TempDir()
	run(t, ".", "go", "run", "../scripts/sdktypes", fresh)
	for _, file := range []string{"python/carrel/profile.py", "typescript/src/profile.ts"} {
		if run(t, ".", "cat", file) != run(t, fresh, "cat", file) {
			t.Errorf("%s is behind the schema; run `go generate ./sdk`", file)
		}
	}
}
