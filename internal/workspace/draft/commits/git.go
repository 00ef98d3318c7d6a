// Package commits brings the commits of a draft into the host's repository, and runs the host's git
// for the draft's other needs.
//
// git never runs on the draft's git folder, whose settings and hooks are the agent's. carrel reads the
// branch and the object files itself, and hands them to the host's git as packs on standard input,
// which is how git takes objects from a remote that it does not trust.
package commits

import (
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
	"time"
)

// timeout bounds one run of git, which a crafted pack could keep busy.
const timeout = 10 * time.Minute

var errNoGit = errors.New("git is not installed in a system folder such as /usr/bin")

// findGit does not use PATH, which may hold a folder that an agent writes.
func findGit() (string, error) {
	folders := []string{"/opt/homebrew/bin", "/usr/bin", "/usr/local/bin", "/bin", "/run/current-system/sw/bin"}
	for _, folder := range folders {
		if path, err := exec.LookPath(folder + "/git"); err == nil {
			return path, nil
		}
	}
	return "", errNoGit
}

// command is one run of the host's git.
type command struct {
	args []string
	// env replaces the variables by which a calling git, as in a hook, would point to its own repository.
	env    []string
	stdin  io.Reader
	stdout io.Writer
}

func (c command) run() error {
	program, err := findGit()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	safely := []string{"-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c", "protocol.allow=never"}
	cmd := exec.CommandContext(ctx, program, slices.Concat(safely, c.args)...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "GIT_") && !strings.HasPrefix(entry, "GIT_CONFIG_")
	})
	cmd.Env = slices.Concat(cmd.Env, []string{"GIT_NO_LAZY_FETCH=1", "GIT_NO_REPLACE_OBJECTS=1"}, c.env)
	var stderr bytes.Buffer
	cmd.Dir = "/"
	cmd.Stdin = c.stdin
	cmd.Stdout = c.stdout
	cmd.Stderr = &stderr
	if err := cmd.Run(); err != nil {
		said, _, _ := strings.Cut(stderr.String(), "\n")
		return fmt.Errorf("git %s: %s (%w)", c.args[0], said, err)
	}
	return nil
}

func (c command) output() (string, error) {
	var stdout strings.Builder
	c.stdout = &stdout
	err := c.run()
	return strings.TrimSuffix(stdout.String(), "\n"), err
}

// GlobalRules returns the path of the user's own file of ignore rules, as git has it for a folder.
func GlobalRules(folder string) string {
	// Reading settings executes nothing, whoever wrote them.
	path, err := command{args: []string{"-C", folder, "config", "--path", "core.excludesFile"}}.output()
	if err == nil {
		return path
	}
	if settings := os.Getenv("XDG_CONFIG_HOME"); settings != "" {
		return filepath.Join(settings, "git/ignore")
	}
	return filepath.Join(os.Getenv("HOME"), ".config/git/ignore")
}

// Merge writes the three-way merge of some text files to result. It fails if their changes overlap.
func Merge(result io.Writer, ours, base, theirs string) error {
	return command{args: []string{"merge-file", "--stdout", "--quiet", ours, base, theirs}, stdout: result}.run()
}
