//go:build linux

package main

import (
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/caller"
	"github.com/carrel-sandbox/carrel/internal/policy"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/profiles"
)

// contestant is a way to run a command.
type contestant struct {
	name   string
	prefix []string
	// every is how many rounds it sits out between runs, plus one. It is for the slow.
	every int
}

func (c contestant) command(args ...string) *exec.Cmd {
	words := slices.Concat(c.prefix, args)
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Stderr = os.Stderr
	return cmd
}

const agentProfile = "filesystem: {write: [.]}\nnetwork: {allow: [allowed.test]}\n"

func (b *bench) carrelWith(name, profile string, flags ...string) contestant {
	file := b.write(strings.ReplaceAll(name, " ", "-")+".yaml", profile)
	return contestant{name, slices.Concat([]string{b.carrel, "run", "-p", file}, flags, []string{"--"}), 1}
}

// contestants puts first the one that the others are compared with.
func (b *bench) contestants() []contestant {
	settings := b.write("srt.json", `{"filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []},
		"network": {"allowedDomains": ["allowed.test"], "deniedDomains": []}}`)
	all := []contestant{
		b.bwrapOnSamePaths(), b.smallestBwrap(), b.carrelWith("carrel", agentProfile),
		{"carrel srt", []string{b.carrel, "srt", "--settings", settings, "--"}, 1},
	}
	if srt, err := exec.LookPath("srt"); err == nil {
		all = append(all, contestant{"srt", []string{srt, "--settings", settings, "--"}, 20})
	}
	return all
}

// bwrapOnSamePaths shows what carrel shows, with no filter and no gateway.
func (b *bench) bwrapOnSamePaths() contestant {
	profile := must(profiles.Load(b.write("same.yaml", agentProfile)))
	plan := must(policy.Resolve(profile, caller.Self(), mount.Linux)).Plan
	args := []string{b.bwrap, "--unshare-all"}
	for _, step := range plan.Steps {
		args = append(args, map[mount.Op][]string{
			mount.Symlink:   {"--symlink", step.Text, step.Path},
			mount.Generated: {"--ro-bind", step.Path, step.Path},
			mount.BindRead:  {"--ro-bind", step.Path, step.Path},
			mount.BindWrite: {"--bind", step.Path, step.Path},
			mount.Private:   {"--tmpfs", step.Path},
			mount.Proc:      {"--proc", step.Path},
			mount.Devices:   {"--dev", step.Path},
		}[step.Op]...)
	}
	return contestant{"bwrap, same paths", args, 1}
}

func (b *bench) smallestBwrap() contestant {
	args := []string{b.bwrap, "--unshare-all", "--ro-bind", "/usr", "/usr", "--proc", "/proc", "--dev", "/dev",
		"--tmpfs", "/tmp", "--bind", b.path("workspace"), b.path("workspace")}
	for _, path := range []string{"/bin", "/lib", "/lib64"} {
		if text, err := os.Readlink(path); err == nil {
			args = append(args, "--symlink", text, path)
		} else {
			args = append(args, "--ro-bind-try", path, path)
		}
	}
	return contestant{"bwrap, smallest", args, 1}
}
