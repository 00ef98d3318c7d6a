package cli

import (
	"fmt"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/carrel-sandbox/carrel/internal/policy/environ"
	"github.com/carrel-sandbox/carrel/sandbox"
)

// report says what the user could not see from the command's own output.
func report(result sandbox.Result) {
	var lines []string
	if len(result.Discarded) > 0 {
		lines = append(lines, lostWithHome(some(result.Discarded)))
	}
	// A shell gives the same status for a child that the signal has killed.
	if runtime.GOOS == "linux" && result.ExitCode == 128+int(syscall.SIGSYS) {
		lines = append(lines, "a program was killed by SIGSYS, as each 32-bit one is: the seccomp filter passes "+
			"only this machine's 64-bit system calls; use a 64-bit build")
	}
	if result.ExitCode != 0 {
		lines = append(lines, hints(result.Denials)...)
	}
	for _, line := range lines {
		say(line)
	}
}

// hintAtAgent is for a failed ssh that was not told of the caller's agent. It tried no socket, so nothing was refused.
func hintAtAgent(cmd *sandbox.Cmd) {
	const variable = "SSH_AUTH_SOCK"
	socket := os.Getenv(variable)
	// Only the program counts. A word among its arguments would be a guess.
	usesAgent := slices.Contains([]string{"ssh", "ssh-add", "scp", "sftp"}, path.Base(cmd.Args[0]))
	if socket == "" || !usesAgent {
		return
	}
	inside, err := environ.Select(cmd.Profile.Env, map[string]string{variable: socket})
	if err == nil && inside.With(nil)[variable].Value == "" {
		say(fmt.Sprintf("your ssh agent is hidden; to use it, add %s to env.pass and %q to network.unix_sockets",
			variable, "${"+variable+"}"))
	}
}

func lostWithHome(files string) string {
	return "lost with the throw-away home: " + files + "; write to a granted folder instead"
}

const maxHints = 5

func hints(denials []sandbox.Denial) []string {
	var lines []string
	// The last are nearest to the failure.
	for _, d := range denials[max(0, len(denials)-maxHints):] {
		line := fmt.Sprintf("blocked %s %s (%s)", d.Kind, d.Target, d.Rule)
		if d.Mend != "" {
			line += "; to allow it, " + d.Mend
		}
		lines = append(lines, line)
	}
	if len(denials) > maxHints {
		lines = append(lines, "more was blocked; see it all with --log FILE and `carrel log FILE --denied`")
	}
	return lines
}

func some(names []string) string {
	if len(names) > maxHints {
		return strings.Join(names[:maxHints], ", ") + " and more"
	}
	return strings.Join(names, ", ")
}
