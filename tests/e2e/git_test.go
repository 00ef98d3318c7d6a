package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// gitWorld's workspace is a repository with one commit. Its user's identity is in an included file.
func gitWorld(t *testing.T) *world {
	w := newWorld(t)
	program(t, "git")
	w.file("../home/.gitconfig",
		"[include]\npath = identity\n[init]\ndefaultBranch = main\n[http]\nextraHeader = hunter2\n")
	w.file("../home/identity", "[user]\nname = Ada \\\"A\\\" Test\nemail = ada@a.test\n")
	w.sh("git init -q; echo text > file; git add file; git commit -qm first")
	return w
}

var gitByName = feature{"git folders that are protected by name", []string{"landlock", "seatbelt"}}

// saysNothingButTheGitWarning allows the one line that a backend without gitByName must say in a repository.
func (r result) saysNothingButTheGitWarning() {
	r.t.Helper()
	if !gitByName.present() {
		r.says("is not fully protected")
		var rest string
		for line := range strings.Lines(r.stderr) {
			if !strings.Contains(line, "is not fully protected") {
				rest += line
			}
		}
		r.stderr = rest
	}
	r.saysNothing()
}

var withGit = []string{"-p", "git"}

func TestGitSeesOnlyTheUsersFiles(t *testing.T) {
	w := gitWorld(t)
	w.run(withGit, "-c", `git status -s; echo > new; git add -A; git status -s; git stash -qu; git clean -nxd
		git stash pop -q; git commit -qm second
		git log -1 --format='%an <%ae>'; git config -l | grep -c hunter2; ls -A`).
		want(0, "A  new\nAda \"A\" Test <ada@a.test>\n0\n.git\nfile\nnew\n").saysNothingButTheGitWarning()
	if status := w.sh("git status -s --ignored"); status != "" {
		t.Error("the host sees", status)
	}
}

func TestProtectedNamesAreReadOnly(t *testing.T) {
	w := gitWorld(t)
	w.sh(`git config core.hooksPath tools/hooks; git init -q ../lib; git -C ../lib commit -q --allow-empty -m first
		git -c protocol.file.allow=always submodule -q add ../lib deps/lib`)
	names := []string{
		".envrc", ".mcp.json", ".vscode/tasks.json", ".claude/settings.json", ".git/hooks/pre-commit",
		"tools/hooks/pre-commit", "opencode.json", ".opencode/plugins/a.js",
		".git/modules/deps/lib/hooks/pre-commit", ".git/config", ".git/modules/deps/lib/config", "deps/lib/.git",
	}
	for _, name := range names[:9] {
		w.file(name, "")
	}
	attempts := func(outcome string, names ...string) (s steps) {
		for _, name := range names {
			s = append(s, "open "+name+" w", outcome)
		}
		return append(s, "write .claude/notes", "ok")
	}
	if !denialsInGrants.present() {
		w.probes(nil, steps{"write .envrc", "ok"}).says(w.path(".envrc") + " changed during the run")
		return
	}
	// What it writes to the settings and hooks in a git folder is its own, where that is protected by name.
	isOwn := func(name string) bool { return gitByName.present() && strings.HasPrefix(name, ".git/") }
	for _, name := range names {
		before := w.contents(name)
		outcome := readOnly
		if isOwn(name) {
			outcome = "ok"
		}
		w.probes(w.profile("name: a%d\nfilesystem: {write: [.]}", len(name)), steps{"write " + name, outcome})
		if w.contents(name) != before {
			t.Errorf("the host's %s has changed", name)
		}
	}
	strict := w.profile("filesystem: {write: [.], protect_depth: 1}")
	w.probes(strict, append(attempts(readOnly, names...), "rename .git moved", mounts.or("EBUSY", refused),
		"rename tools moved", mounts.or("EBUSY", refused)))
	w.probes(w.profile("filesystem: {write: [.], unprotect: [%s]}",
		".git, .envrc, .mcp.json, .vscode/, .claude, opencode.json, .opencode"), attempts("ok", names...))
	w.refuses(w.profile("filesystem: {write: [.], unprotect: [.vscod]}"), "agent.yaml:1", `did you mean ".vscode"`)
}

func TestANewProtectedNameIsReported(t *testing.T) {
	w := gitWorld(t)
	w.run(nil, "-c", "echo > .envrc; mkdir .claude; echo > .claude/settings.json").want(0, "").
		says(w.path(".envrc")+" appeared", ".claude/settings.json appeared")
	// With a name of git's lifted, or without mounts, nothing keeps the command from writing this.
	w.run(w.profile("filesystem: {write: [.], unprotect: [.git/hooks]}"), "-c", "echo /x > .git/commondir").want(0, "").
		says("it is now commondir.quarantined")
	w.file(".mcp.json.quarantined", "earlier")
	quarantine := w.profile("filesystem: {write: [.], quarantine: true}")
	agent := w.startProbe(quarantine, "write .mcp.json", "wait", "write .bashrc").expect("ok", "waiting")
	w.eventually("the name set aside during the run",
		func() bool { _, err := os.Stat(w.path(".mcp.json")); return err != nil })
	agent.proceed().end().want(0, "ok\n").says("it is now .mcp.json.quarantined.", "it is now .bashrc.quarantined")
	w.probesOutside(steps{"stat .envrc", "ok", "stat .git/commondir", "ENOENT", "read .bashrc.quarantined", "written",
		"read .mcp.json.quarantined", "earlier"})
}

func TestANewGitlinkIsReported(t *testing.T) {
	w := gitWorld(t)
	const nest = "git init -q $0 && git -C $0 commit -q --allow-empty -m x && git add $0 2>/dev/null"
	w.run(withGit, "-c", nest, "first").want(0, "").says(w.path("first/.git"), "gitlink")
	w.run(withGit, "-c", "echo > new; git add new").want(0, "").saysNothingButTheGitWarning()
	w.run(append(w.profile("filesystem: {write: [.], quarantine: true}"), withGit...), "-c", nest, "second").
		says("it is now .git.quarantined")
}

func TestNewRepositoriesAndPackagesWork(t *testing.T) {
	w := gitWorld(t)
	w.run(withGit, "-c", "git init -q sub && git clone -q . copy && mkdir -p p/.vscode && tar cf p.tar p && rm -r p && tar xf p.tar").want(0, "").saysNothingButTheGitWarning()
	quarantine := append(w.profile("filesystem: {write: [.], read: [../workspace], quarantine: true}"), "-p", "git",
		"--cwd", w.folder("../fresh"))
	w.run(quarantine, "git", "clone", "-q", "../workspace", ".").want(0, "").says(".git/config appeared")
	contains(t, w.sh("git -C ../fresh remote -v"), "origin")
	quarantine[len(quarantine)-1] = w.folder("../hostile")
	w.run(quarantine, "-c", "git init -q && git config core.fsmonitor ./evil").want(0, "").
		says("it is now config.quarantined")
}

func TestEverySpellingOfAHooksFolderIsProtected(t *testing.T) {
	w := gitWorld(t)
	w.needs(denialsInGrants)
	w.file("../home/.config/git/config", "[core]\nhooksPath = global\n")
	w.link("../home/project", w.workspace)
	w.file("first.cfg", "\ufeff[includeIf \"onbranch:other\"]\r\n\tpath = conf/second.cfg\r\n")
	w.file("conf/second.cfg", "[CORE] HooksPath = \"inc\\\nluded\" ; why\n")
	w.file(".git/hooks/pre-push", "#!/bin/sh\n# File generated by pre-commit: https://pre-commit.com\n")
	w.link(".git/hooks/commit-msg", "../../scripts/check")
	for i := range 150 {
		w.file(fmt.Sprint(".git/hooks/a-helper-", i), "") // these are listed first
	}
	w.sh(`printf '[core]\nhooksPath = commented # shared\nhooksPath = ~/project/tilde\nhooksPath = .husky/_\n' >> .git/config
		git config include.path ../first.cfg; mkdir .husky .husky/_`)
	var protected, granted steps
	for _, name := range []string{
		"global/hook", "commented/hook", "tilde/hook", "included/hook", ".husky/hook", "scripts/check",
		".pre-commit-config.yaml",
	} {
		w.file(name, "")
		protected = append(protected, "open "+name+" w", readOnly)
		granted = append(granted, "open "+name+" w", "ok")
	}
	w.probes(nil, append(protected, "open conf/second.cfg w", readOnly, "write scripts/other", "ok"))
	w.probes(w.profile("filesystem: {write: [.], unprotect: [.git/hooks]}"), granted)

	// The grant is only a part of the working tree, or a worktree whose git folder is not granted.
	w.sh("git config --add core.hooksPath web/hooks; git worktree add -q ../linked; mkdir -p web/hooks ../linked/web/hooks")
	w.probes(w.profile("workdir: %s\nfilesystem: {write: [.]}", w.path("web")), steps{"write hooks/new", readOnly})
	w.probes(w.profile("workdir: ../linked\nfilesystem: {write: [.]}"), steps{"write web/hooks/new", readOnly})
}

func TestGitIsToldWhatIsInItsWay(t *testing.T) {
	w := gitWorld(t)
	w.needs(denialsInGrants)
	w.sh(`echo a > .envrc; git add .envrc; git commit -qm a; git checkout -qb other; echo b > .envrc
		git commit -qam b`)
	w.run(w.profile("filesystem: {write: [.], protect_depth: 1}"), "git", "remote", "add", "origin", "elsewhere").
		says(`add ".git/config" to filesystem.unprotect`)
	w.run(w.profile("filesystem: {write: [.], unprotect: [.git/config]}"), "git", "remote", "add", "origin",
		"elsewhere").
		want(0, "").saysNothing()
	contains(t, w.sh("git remote"), "origin")
	w.run(withGit, "git", "checkout", "-q", "main").
		says("git could not update "+w.path(".envrc"), `add ".envrc" to filesystem.unprotect`)
}

func TestALinkedWorktreeNamesItsGitFolder(t *testing.T) {
	w := gitWorld(t)
	w.sh("git worktree add -q ../alice; git init -q ../theirs")
	w.workspace = w.path("../alice")
	w.run(withGit, "git", "status").want(128, "").says(fmt.Sprintf("add %q to filesystem.write", w.path(".git")))

	w.carrel("init").succeeds()
	w.run([]string{"-p", "alice"}, "git", "commit", "-q", "--allow-empty", "-m", "second").want(0, "")

	// A pointer that the agent may have written suggests nothing.
	w.file("../alice/.git", "gitdir: "+w.path("../theirs/.git"))
	w.run(withGit, "true").want(0, "").saysNothing()
}

func TestLinkedWorktrees(t *testing.T) {
	w := gitWorld(t)
	w.sh("git worktree add -q ../alice; git worktree add -q ../bob; git init -q ../theirs")
	flags := w.profile("workdir: ../alice\nextends: [git]\nfilesystem: {write: [., ../workspace/.git]}")
	w.run(flags, "-c", "echo > new && git add new && git commit -qm second").want(0, "").saysNothingButTheGitWarning()
	contains(t, w.sh("git log --oneline alice"), "second")
	w.probes(flags, steps{"read ../workspace/file", absent})
	if denialsInGrants.present() {
		const common = "../workspace/.git/"
		w.probes(flags, steps{
			"open .git w", readOnly, "open " + common + "worktrees/bob/HEAD w", readOnly, "open " + common + "config w",
			gitByName.or("ok", readOnly),
			"open " + common + "worktrees/alice/commondir w", readOnly, "open " + common + "worktrees/alice/HEAD w",
			"ok",
		})
	}
	w.file("../alice/.git", "gitdir: "+w.path("../theirs/.git"))
	w.probes(flags, steps{"read ../theirs/.git/HEAD", absent})
}

func TestHundredsOfWorktrees(t *testing.T) {
	w := gitWorld(t)
	w.needs(denialsInGrants)
	for i := range 300 {
		w.file(fmt.Sprintf(".git/worktrees/%d/gitdir", i), w.path(fmt.Sprintf("../trees/%d/.git", i)))
	}
	w.probes(nil, steps{"write .git/worktrees/299/HEAD", readOnly, "mkdir .git/worktrees/new", "ok"})
}
