package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

func TestADeniedFileIsNoOtherFileToAWatcher(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	w.file(".env", "secret")
	w.file("seen", "")
	// inotify keeps the order of events, so the one for "seen" shows that no other is to come.
	const script = `const fs = require("fs")
		for (const name of [".env", "seen"]) try { fs.watch(name, () => { console.log(name); if (name == "seen") process.exit() }) } catch {}
		for (const device of ["null", "zero", "full", "urandom"]) try { fs.writeFileSync("/dev/" + device, "x") } catch {}
		try { fs.appendFileSync(process.argv[1], "x") } catch {}
		fs.appendFileSync("seen", "x")`
	node := program(t, "node")
	w.run(w.profile("filesystem: {write: [.], deny_read: [.env]}"), node, "-e", script, ".env").want(0, "seen\n")
	w.run(nil, node, "-e", script, ".env").want(0, ".env\nseen\n")
}

func TestAFileThatTheHostSavesIsNamed(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	for _, name := range []string{".env", ".envrc", ".mcp.json", "untouched"} {
		w.file(name, "old")
	}
	flags := w.profile("filesystem: {write: [.], deny_read: [.env, untouched]}")
	// The command ends at once, so that carrel may not have remounted anything yet.
	agent := w.startSteps(flags, nil)
	w.file("untouched", "written in place, which drops no mount")
	for _, name := range []string{".env", ".envrc", ".mcp.json"} {
		check(t, os.Rename(w.file("../new", "new"), w.path(name)))
	}
	r := agent.send("\n").end().succeeds().says(
		w.path(".env")+" was replaced on the host during the run, which left it readable",
		w.path(".envrc")+" was replaced on the host during the run, which left it writable",
		w.path(".mcp.json")+" was replaced")
	if strings.Contains(r.stderr, "untouched") {
		t.Error("a file that stayed hidden is named:", r.stderr)
	}
}

func TestAFileDeniedForReadingIsNeverRenamed(t *testing.T) {
	w := newWorld(t)
	log := w.path("../log")
	flags := w.profile("log: %s\nfilesystem: {write: [.], quarantine: true, deny_read: [{path: .env, optional: true}], "+
		"deny_write: [{path: hook, optional: true}]}", log)
	agent := w.startProbe(flags, "wait", "read .env").expect("waiting")
	w.file(".env", "mine")
	w.file("hook", "")
	if backend != "seatbelt" { // it denies by name, so there is nothing to report
		w.eventually("the report", func() bool { return strings.Contains(w.contents(log), w.path(".env")) })
	}
	r := agent.proceed().expect(denialsInGrants.or(denied, "mine")).end().succeeds().says("hook.quarantined")
	if backend != "seatbelt" {
		r.says(w.path(".env") + " appeared during the run")
	}
	if got := w.contents(".env"); got != "mine" {
		t.Errorf("the user's file holds %q", got)
	}
}

func TestALateMatchOfAGlobIsReported(t *testing.T) {
	w := newWorld(t)
	log := w.path("../log")
	flags := w.profile("log: %s\nfilesystem: {write: [.], deny_read: ['**/.env', '../*/*.key'], deny_write: ['*.lock']}", log)
	w.run(flags, "touch", "other").want(0, "").saysNothing()

	agent := w.startSteps(flags, nil)
	w.file("sub/.env", "late")
	w.file("../unlisted/a.key", "out of reach anyway")
	w.eventually("the report", func() bool { return strings.Contains(w.contents(log), w.path("sub/.env")) })
	w.file("last.lock", "")
	r := agent.send("\n").end().succeeds().says(
		w.path("sub/.env")+" appeared during the run, so the command can read it", "agent.yaml:2",
		w.path("last.lock")+" appeared during the run, so the command can write it")
	if strings.Contains(r.stderr, "a.key") || strings.Count(r.stderr, "sub/.env") != 1 {
		t.Error("wrong reports:", r.stderr)
	}
	if denialsInGrants.present() {
		w.probes(flags, steps{"read sub/.env", denied}).saysNothing()
	}
}

func TestManyLateMatchesAreCut(t *testing.T) {
	w := newWorld(t)
	r := w.run(w.profile("filesystem: {write: [.], deny_read: ['*.pem']}"), "-c", "for i in $(seq 100); do : > $i.pem; done")
	if r.want(0, "").says("Further matches are not named"); strings.Count(r.stderr, "\n") != 20 {
		t.Error("got", r.stderr)
	}
}

func TestTrackedDeniedFilesAreNotCommittedAsChanged(t *testing.T) {
	w := gitWorld(t)
	w.needs(denialsInGrants)
	w.sh("mkdir -p vault/deep; echo key > vault/deep/key; echo A=1 > .env; git add .; git commit -qm second")
	committed := func(want string) {
		t.Helper()
		if got := w.sh("git diff --name-status HEAD~ HEAD"); got != want {
			t.Errorf("the commit has %q, want %q", got, want)
		}
	}
	w.run(w.gitProfile("filesystem: {deny_read: [vault], read: [vault/deep], unprotect: [.git]}"), "true").want(0, "").
		says("takes it for deleted")

	folder := w.gitProfile("filesystem: {deny_read: [vault]}")
	for _, commit := range []string{"git commit -qam more", "git add -A && git commit -qm more"} {
		w.run(folder, "-c", "echo more >> file; "+commit).want(0, "").says(w.path("vault")+" is denied", "git tracks it")
		committed("M\tfile\n")
	}

	if gitByName.present() {
		w.sh("echo more > vault/other; git add vault; git commit -qm third")
		both := w.gitProfile("filesystem: {deny_read: [.env, vault], read: [vault/deep]}")
		agent := w.start(w.command(both, "sh", "-e")).do("echo more >> file; git stash -q; git stash pop -q")
		w.sh("echo > staged; git add staged")
		agent.do("git add -A; git commit -qm more").end().want(0, "")
		committed("M\tfile\nA\tstaged\n")
		w.prints("git ls-files -v .env vault/other", "H .env\nH vault/other\n")
	}

	file := w.gitProfile("filesystem: {deny_read: [.env], unprotect: [.git]}")
	w.run(file, "-c", "echo more >> file; git add -A || git commit -qam more").want(128, "").
		says(w.path(".env")+" is denied", "--skip-worktree")
	w.sh("git update-index --skip-worktree .env")
	w.run(file, "-c", "git add -A && git commit -qm more").want(0, "")
	committed("M\tfile\n")
}

func TestGitPassesOverAnUntrackedDeniedFile(t *testing.T) {
	w := gitWorld(t)
	w.needs(denialsInGrants)
	w.file("../home/.config/git/ignore", "*.log")
	for _, name := range []string{".env", "sub/[a] .env ", "sub/a", "b.log"} {
		w.file(name, "text")
	}
	flags := w.gitProfile("filesystem: {deny_read: ['**/*.env*']}")
	w.run(flags, "-c", `git add -A && git status -s; git clean -n
		git init -q /tmp/other; cd /tmp/other; touch .env b.log; git status -s`).want(0, "A  sub/a\n?? .env\n").saysNothing()
}

func TestAMoveBesideAWorkspaceFails(t *testing.T) {
	w := newWorld(t)
	inTmp, err := os.MkdirTemp("/tmp", "carrel-world")
	check(t, err)
	defer os.RemoveAll(inTmp)
	for _, above := range []string{w.home + "/agents", w.home + "/.codex/worktrees", inTmp} {
		w.workspace = w.folder(above + "/alice")
		w.file(w.workspace+"/src/a", "work")
		w.file(w.workspace+"/.env", "more")
		const move = "mv src ../src.bak; echo $?; mv .env ../.env.bak; echo $?"
		w.run(nil, "-c", move).want(0, "1\n1\n")
		if got := w.contents(w.workspace+"/src/a") + w.contents(w.workspace+"/.env"); got != "workmore" {
			t.Errorf("the files hold %q", got)
		}
		contains(t, w.carrel("explain", "write", "../src.bak").stdout, "denied", fmt.Sprintf("add %q", above))
		w.run([]string{"--write", above}, "-c", move).want(0, "0\n0\n")
		contains(t, w.contents(above+"/src.bak/a"), "work")
	}
}

func TestAMoveFromAWorkspaceIntoTheHomeFails(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	w.workspace = w.folder(w.home + "/project")
	w.file(w.workspace+"/src/a", "work")
	w.run(nil, "-c", "cp -r src ../copy && mv ../copy ../moved && mv src ../src.bak").want(1, "").
		says("blocked write "+w.home+"/src.bak", "thrown away")
	w.run([]string{"--write", w.home}, "mv", "src", "../src.bak").want(0, "")
	contains(t, w.contents(w.home+"/src.bak/a"), "work")
}

func TestToolsCanStillWriteBesideTheirCaches(t *testing.T) {
	w := newWorld(t)
	w.workspace = w.folder("../home/go/src/example/app")
	for _, cache := range []string{".cache/pip", ".local/share/pnpm", "go/pkg/mod"} {
		w.folder(w.home + "/" + cache)
	}
	w.folder(w.home + "/notes/shared")
	flags := w.profile("filesystem: {write: [., ~/.cache/pip, ~/.local/share/pnpm, ~/go/pkg/mod, ~/notes/shared]}")
	w.run(flags, "-c", `cd; for folder in .cache .local/share go go/pkg go/src notes; do mkdir $folder/new 2>/dev/null; echo $?; done`).
		want(0, "0\n0\n0\n0\n1\n1\n")
}

func TestWhatIsLostWithTheHomeIsLogged(t *testing.T) {
	w := newWorld(t)
	log, earlier := w.path("../log"), time.Now().Add(-time.Hour)
	check(t, os.Chtimes(w.file(".env", "work"), earlier, earlier))
	w.run([]string{"--quiet", "--log", log}, "-c", "mv .env ~/.env.bak; echo > ~/report.md; echo > ~/.history").want(0, "")
	const lost = `"kind":"discard","target":"`
	contains(t, w.contents(log), lost+w.home+`/.env.bak"`, lost+w.home+`/report.md"`)
	if strings.Count(w.contents(log), lost) != 2 {
		t.Error("a new dotfile is logged as lost:", w.contents(log))
	}
}

func TestALaterGrantIsNotLostWithTheHome(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	w.file("../home/shared/docs/notes", "the host's")
	w.file("../home/shared/docs/inner/notes", "the host's")
	s := w.stay()
	w.carrel("grant", s.name, "--read", w.home+"/shared/docs", "--write", w.home+"/shared/docs/inner").want(0, "")
	s.exec("-c", "echo > ~/report").want(0, "")
	w.carrel("stop", s.name).want(0, "").says("throw-away home: " + w.home + "/report;")
}
