package policy

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/carrel-sandbox/carrel/internal/workspace/private"
	"github.com/carrel-sandbox/carrel/mount"
)

const gitSettingsName = "/gitconfig"

// gitIdentity asks the user's git who they are, since the answer may be in an
// included file. Their settings stay outside: credential helpers and URLs with
// tokens are among them.
func (r *resolver) gitIdentity() []mount.File {
	p := &r.policy
	if !r.profile.Git.Identity.On {
		return nil
	}
	var answer []byte
	if git := p.Files.TrustedProgram("git", r.caller.Path()); git != "" {
		// An agent can make git wait, by putting a FIFO in its repository.
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		// In the working directory, for includeIf. --global leaves out what the agent has written there.
		ask := exec.CommandContext(ctx, git, "config", "--global", "--includes", "--null", "--get-regexp", `^(user\.(name|email)|init\.defaultbranch)$`)
		ask.Dir = p.Workdir
		ask.Env = r.caller.Environ()
		answer, _ = ask.Output() // with no identity, git inside says so itself
	}
	settings := "# The caller's identity, from carrel.\n"
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace
	for entry := range strings.SplitSeq(string(answer), "\x00") {
		key, value, _ := strings.Cut(entry, "\n")
		if section, name, ok := strings.Cut(key, "."); ok {
			settings += fmt.Sprintf("[%s]\n\t%s = \"%s\"\n", section, name, quote(value))
		}
	}
	return []mount.File{{Path: private.OwnFolder + gitSettingsName, Text: settings}}
}
