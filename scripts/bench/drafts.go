//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"time"
)

// drafts measures a draft of a repository of 100,000 files.
func (b *bench) drafts() {
	const folders, filesInEach, changed = 1000, 100, 10
	for folder := range folders {
		check(os.MkdirAll(b.path(fmt.Sprint("large/", folder)), 0o755))
		for file := range filesInEach {
			b.write(fmt.Sprintf("large/%d/%d", folder, file), "text\n")
		}
	}
	check(os.Setenv("XDG_STATE_HOME", b.path("state")))
	defer os.Unsetenv("XDG_STATE_HOME")
	check(os.Chdir(b.path("large")))
	const commitAll = "git init -q; git add -A; git -c user.name=a -c user.email=a@a.test commit -qm all; sync"
	check(exec.Command("sh", "-ec", commitAll).Run())

	plain := b.carrelWith("plain", agentProfile)
	kept := b.carrelWith("a draft that exists", agentProfile, "--draft", "--name", "kept")
	fresh := b.carrelWith("a new draft", agentProfile, "--draft", "--name", "fresh")
	contestants := []contestant{plain, kept, fresh}
	medians := inTurns(contestants, b.runs/3+1, func(c contestant) time.Duration {
		took := timeTrue(c)
		if c.name == fresh.name {
			check(exec.Command(b.carrel, "discard", "fresh").Run())
		}
		return took
	})
	printRatios("Median time to run `true` among 100,000 files", "ms", contestants, medians)

	check(kept.command("sh", "-c", fmt.Sprintf("for i in $(seq %d); do echo more >>$i/1; done", changed)).Run())
	contestants = []contestant{{"carrel diff", []string{b.carrel, "diff", "kept"}, 1}}
	medians = inTurns(contestants, 21, timeCommand())
	printRatios("Median time to show ten changed files there", "ms", contestants, medians)

	check(os.Chdir(b.path("workspace")))
	contestants = []contestant{{"outside", nil, 1}, plain, kept}
	printRatios(buildTitle, "ms", contestants, inTurns(contestants, 7, timeCommand(b.buildCommand()...)))
}
