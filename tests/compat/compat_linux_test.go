// Package compat checks that what the latest release wrote still opens, and that programs written for it still run.
// The release is built from git's history.
package compat

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
)

const release = "f815df1"

// user runs shell lines in a home folder of its own, with $old and $new as the two binaries.
type user struct {
	*testing.T
	root string
}

func (u user) sh(script string) string {
	u.Helper()
	var stderr strings.Builder
	cmd := exec.Command("sh", "-euc", script)
	cmd.Dir = u.root + "/home/project"
	cmd.Stderr = &stderr
	cmd.Env = []string{
		"HOME=" + u.root + "/home", "PATH=/usr/bin:/bin", "LC_ALL=C", "TZ=UTC",
		"old=" + u.root + "/old", "new=" + u.root + "/new",
	}
	output, err := cmd.Output()
	if err != nil {
		u.Fatalf("%s\n%v: %s%s", script, err, output, &stderr)
	}
	return string(output)
}

// same runs a script with each binary as $carrel, and returns the output of both.
func (u user) same(script string) string {
	u.Helper()
	before := u.sh("carrel=$old; " + script)
	after := u.sh("carrel=$new; " + script)
	if before != after {
		u.Errorf("%s\nprinted\n%s\nand now prints\n%s", script, before, after)
	}
	return after
}

func (u user) contains(got, want string) {
	u.Helper()
	if !strings.Contains(got, want) {
		u.Errorf("%q is missing from %q", want, got)
	}
}

// inCheckout runs a script with the caller's own variables, and root as $0.
func inCheckout(t *testing.T, root, script string) {
	t.Helper()
	cmd := exec.Command("sh", "-euc", script, root)
	cmd.Dir = "../.."
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s\n%v: %s", script, err, output)
	}
}

func TestTheLatestRelease(t *testing.T) {
	shallow, _ := exec.Command("git", "rev-parse", "--is-shallow-repository").Output()
	if string(shallow) != "false\n" {
		t.Skip("this host lacks git's history")
	}
	// Not in /tmp, which is private inside.
	root, err := os.MkdirTemp("/var/tmp", "carrel-compat")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(root) })
	inCheckout(t, root, `mkdir -p "$0/source" "$0/home/project"
		git archive `+release+` | tar -x -C "$0/source"
		"$0/source/scripts/build" "$0/old"
		scripts/build "$0/new"`)

	for name, test := range map[string]func(user){
		"profiles": testProfiles, "a log": testLog, "a home": testHome, "JSON": testJSON, "examples": testExamples,
	} {
		t.Run(name, func(t *testing.T) { test(user{t, root}) })
	}
}

func testProfiles(u user) {
	u.sh(`echo '{}' > package.json; mkdir ~/notes; echo learnt > ~/notes/file
		echo '{"network": {"allowedDomains": ["a.test"], "deniedDomains": []},
			"filesystem": {"denyRead": ["~/notes"], "allowWrite": ["."], "denyWrite": []}}' > ~/settings.json
		$old init --name made
		$old import ~/settings.json > ~/imported.yaml
		$old learn -o ~/learnt.yaml -- cat ~/notes/file`)
	u.contains(u.same(`$carrel run -p made -c 'echo made > file; cat file'`), "made\n")
	u.contains(u.same(`$carrel run -p ~/learnt.yaml cat ~/notes/file`), "learnt\n")
	u.contains(u.same(`$carrel explain -p ~/imported.yaml connect a.test:443`), "allowed")
	u.contains(u.same(`$carrel explain -p ~/imported.yaml read ~/notes/file || echo status $?`), "status 1")
	// A printed preset is the usual start of a profile of one's own.
	u.sh(`for preset in $($old presets | cut -d' ' -f1); do
		$old presets $preset > ~/printed.yaml
		$new run -p default -p ~/printed.yaml true
	done`)
}

func testLog(u user) {
	u.sh(`$old run --name alice --log ~/log --trace -c 'cat ~/log; getent hosts a.test; exit 3' || [ $? = 3 ]`)
	u.contains(u.same(`$carrel log ~/log`), "exit")
	u.contains(u.same(`$carrel log ~/log --name alice --denied`), "a.test")
	earlier := u.sh(`$new log ~/log`)
	u.contains(u.sh(`$new run --name bob --log ~/log true; $new log ~/log`), earlier)
}

func testHome(u user) {
	u.sh(`echo '{extends: [default], home: ~/homes/alice}' > ~/kept.yaml
		$old run -p ~/kept.yaml -c 'cd; mkdir -m 750 .tool; echo state > .tool/file; ln -s .tool/file link'`)
	u.contains(u.same(`$carrel run -p ~/kept.yaml -c 'cd; cat link; stat -c %a .tool; ls -A'`), "state\n750\n")
}

func testJSON(u user) {
	for _, script := range []string{
		`$carrel doctor --json`,
		`$carrel check --json --names a,b default || :`,
		`$carrel run --log /dev/stdout true | tail -n 1`,
		`$carrel run --name compat-$$ -c 'echo; exec sleep 600' | {
			read line; $carrel ps --json; $carrel stop compat-$$ >&2; }`,
	} {
		now := keysOf(u, u.sh("carrel=$new; "+script))
		for key := range keysOf(u, u.sh("carrel=$old; "+script)) {
			if !now[key] {
				u.Errorf("%s no longer has %s", script, key)
			}
		}
	}
}

// keysOf returns the path of each key in a JSON text, with the type of its value.
func keysOf(u user, text string) map[string]bool {
	var top any
	if err := json.Unmarshal([]byte(text), &top); err != nil {
		u.Fatalf("%v in %q", err, text)
	}
	keys := map[string]bool{}
	var visit func(path string, value any)
	visit = func(path string, value any) {
		keys[fmt.Sprintf("%s (%T)", path, value)] = true
		switch value := value.(type) {
		case map[string]any:
			for key, inner := range value {
				visit(path+"."+key, inner)
			}
		case []any:
			for _, inner := range value {
				visit(path+"[]", inner)
			}
		}
	}
	visit("", top)
	return keys
}

// testExamples runs the release's own tests of its examples, on today's code. The one in TypeScript
// makes the same calls as the one in Python, and is left out because it needs its own compiler.
func testExamples(u user) {
	inCheckout(u.T, u.root, `mkdir "$0/mixed"
		git ls-files -z -- ':!examples' | tar -c --null -T - --ignore-failed-read | tar -x -C "$0/mixed"
		cp -R "$0/source/examples" "$0/mixed"
		cd "$0/mixed"
		CGO_ENABLED=0 go test -trimpath -count=1 -skip '^TestExecutorInTypeScript$' ./examples/...`)
}
