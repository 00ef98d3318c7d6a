//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

// repository measures work in a repository of 10,000 files, where each write is trapped.
func (b *bench) repository() {
	const files = 10_000
	for i := range files {
		folder := fmt.Sprint("repository/src/", i/100)
		check(os.MkdirAll(b.path(folder), 0o700))
		b.write(fmt.Sprint(folder, "/", i), strings.Repeat(fmt.Sprintln(i), 100))
	}
	check(os.Chdir(b.path("repository")))
	defer func() { check(os.Chdir(b.path("workspace"))) }()
	const initialize = "git init -q; git config user.name a; git config user.email a@a.test; git config gc.auto 0"
	check(exec.Command("sh", "-ec", initialize+`; git add src; git commit -qm first; git gc -q
		tar cf src.tar src; printf 'src.tar\nout\nsmall\n' > .git/info/exclude
		mkdir small; cd small; `+initialize+`; echo > file; git add file; git commit -qm first`).Run())

	inside := b.carrelWith("carrel", agentProfile)
	contestants := []contestant{{"outside", nil, 1}, inside}
	for _, work := range []struct {
		title, folder   string
		rounds          int
		prepare, script string
	}{
		{"git status", ".", 21, ":", "git status -s"},
		{"commit one change", ".", 21, "echo $RANDOM >> src/0/0", "git commit -qam next"},
		{"commit in a repository of one file", "small", 41, "echo $RANDOM >> file", "git commit -qam next"},
		{"unpack 10,000 files with tar", ".", 7, "rm -rf out; mkdir out", "tar xf src.tar -C out"},
		{"copy 10,000 files with cp", ".", 5, "rm -rf out", "cp -r src out"},
	} {
		times := inTurns(contestants, work.rounds, func(c contestant) time.Duration {
			return timeInShell(c, work.folder, work.prepare, work.script)
		})
		printRatios("Median time to "+work.title+", start left out", "ms", contestants, times)
	}

	starts := []contestant{{"outside a repository", inside.prefix, 1}, {"in a repository", inside.prefix, 1}}
	printRatios("Median time to run `true`", "ms", starts, inTurns(starts, b.runs, func(c contestant) time.Duration {
		folder := "repository"
		if c.name == starts[0].name {
			folder = "workspace"
		}
		check(os.Chdir(b.path(folder)))
		return timeTrue(c)
	}))

	check(os.Chdir(b.path("workspace")))
	check(exec.Command("git", "init", "-q").Run())
	defer func() { check(os.RemoveAll(b.path("workspace/.git"))) }()
	printRatios(buildTitle, "ms", contestants, inTurns(contestants, 11, timeCommand(b.buildCommand()...)))
}

// timeInShell lets bash take the time, so that neither the start nor the preparation counts.
func timeInShell(c contestant, folder, prepare, script string) time.Duration {
	const timed = `set -e; %s; began=${EPOCHREALTIME/[.,]/}; %s; echo $((${EPOCHREALTIME/[.,]/} - began))us`
	cmd := c.command("bash", "-c", fmt.Sprintf(timed, prepare, script))
	cmd.Dir = folder
	words := strings.Fields(string(must(cmd.Output())))
	return must(time.ParseDuration(words[len(words)-1]))
}
