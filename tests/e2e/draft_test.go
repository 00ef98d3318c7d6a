package e2e

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
)

// agentsDraft is the draft of the workspace that one name has. It is an overlay, or a copy where the
// backend has no mounts.
type agentsDraft struct {
	w     *world
	name  string
	flags []string
}

func (w *world) draft(flags ...string) agentsDraft {
	name := newName()
	return agentsDraft{w, name, named(name, flags, []string{"--draft"})}
}

func (d agentsDraft) sh(script string) result {
	d.w.Helper()
	return d.w.run(d.flags, "sh", "-ec", script).succeeds()
}

// shell starts a run that executes each line that it is sent.
func (d agentsDraft) shell() *running {
	d.w.Helper()
	return d.w.start(d.w.command(d.flags, "sh", "-e")).do("true")
}

func (d agentsDraft) carrel(command string, args ...string) result {
	d.w.Helper()
	return d.w.carrel(append([]string{command, d.name}, args...)...)
}

type draftReport struct {
	State   string
	Changes []struct {
		Path, Status, Conflict string
		OldPath                string `json:"old_path"`
	}
}

func (d agentsDraft) report(flags ...string) (report draftReport) {
	d.w.Helper()
	check(d.w, json.Unmarshal([]byte(d.carrel("diff", append(flags, "--json")...).succeeds().stdout), &report))
	return report
}

// hasChanges takes each as its status and its path.
func (d agentsDraft) hasChanges(want ...string) {
	d.w.Helper()
	var got []string
	for _, change := range d.report().Changes {
		got = append(got, change.Status+" "+change.Path)
	}
	if !slices.Equal(got, want) {
		d.w.Errorf("the draft has the changes %q, want %q", got, want)
	}
}

// listTree shows all that apply could change in a folder, apart from .git.
func (w *world) listTree(folder string) string {
	return w.sh("cd " + folder + `
		find . -name .git -prune -o -printf '%p %y %m %l\n' -type f -exec cksum {} + | sort`)
}

func (w *world) wantTree(folder, want string) {
	w.Helper()
	if got := w.listTree(folder); got != want {
		w.Fatalf("%s holds\n%s\nand not\n%s", folder, got, want)
	}
}

func TestADraftKeepsChangesFromTheHostUntilTheyAreApplied(t *testing.T) {
	w := newWorld(t)
	w.sh("mkdir src; seq 20 >src/edited; seq 30 60 >src/moved; echo gone >gone")
	before := w.listTree(".")
	alice, bob := w.draft(), w.draft()

	alice.sh(`echo 21 >>src/edited; mv src/moved moved; rm gone
		echo '#!/bin/sh' >tool; chmod +x tool; ln -s /etc link`).
		says("the draft " + alice.name + " has 6 changes; `carrel diff " + alice.name + "` shows them")
	w.wantTree(".", before)
	bob.sh("cat gone; ls").want(0, "gone\ngone\nsrc\n").saysNothing()
	w.run(append(alice.flags, "--env", "PATH=.:"+usualPath), "tool").succeeds()
	alice.sh("tail -n1 src/edited; ./tool; ls").want(0, "21\nlink\nmoved\nsrc\ntool\n")

	contains(t, alice.carrel("diff").succeeds().stdout,
		"# tool: new executable\n", "# link: symlink that leads out of the folder\n", "deleted file mode 100644\n",
		"similarity index 100%\nrename from src/moved\nrename to moved\n", "@@ -18,3 +18,4 @@\n 18\n 19\n 20\n+21\n")
	contains(t, alice.carrel("diff", "--stat").succeeds().stdout,
		" src/moved => moved | 0\n", " 5 files changed, 3 insertions(+), 1 deletion(-)\n")

	alice.carrel("apply", "absent").want(125, "").says("has no change at absent")
	alice.carrel("apply", "src/edited").succeeds().says("applied 1 change")
	w.prints("tail -n1 src/edited; ls", "21\ngone\nsrc\n")
	alice.carrel("apply").succeeds().says("applied 5 changes")
	w.prints("ls . src; readlink link; ./tool", ".:\nlink\nmoved\nsrc\ntool\n\nsrc:\nedited\n/etc\n")
	alice.carrel("diff").want(0, "").saysNothing()
	bob.hasChanges()

	alice.carrel("discard").succeeds()
	alice.carrel("diff").want(125, "").says("no such draft")
}

func TestAnOverlayDraftFollowsTheHostWhereItHasNoChanges(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	w.sh("echo 1 >applied; echo 1 >untouched")
	d := w.draft()
	d.sh("echo 2 >applied; pwd").want(0, w.workspace+"\n")
	d.carrel("apply").succeeds()
	w.sh("echo 3 >applied; echo 3 >untouched")
	d.sh("cat applied untouched; echo 4 >applied").want(0, "3\n3\n")
	d.carrel("apply").succeeds()
	w.prints("cat applied", "4\n")
}

func TestAFileThatTheHostChangedTooIsMergedOrAConflict(t *testing.T) {
	for name, c := range map[string]struct{ draft, host, conflict string }{
		"the same line":       {"sed -i 1s/1/draft/ f", "sed -i 1s/1/host/ f", "f: the host has changed it too"},
		"deleted on the host": {"echo draft >>f", "rm f", "f: the host has deleted it"},
		"deleted in draft":    {"rm f", "echo host >>f", "f: the draft deletes it"},
		"made by both":        {"echo draft >new", "echo host >new", "new: the host has made it too"},
		"a folder's file":     {"rm -r d", "echo host >>d/g", "d/g: the draft deletes it"},
		"a link for a folder": {"echo draft >d/new", "mv d ../moved; ln -s ../moved d", "d: "},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.sh("seq 20 >f; mkdir d; echo g >d/g")
			d := w.draft()
			d.sh("echo other >other; " + c.draft)
			w.sh(c.host)
			before := w.listTree(".")
			d.carrel("apply").want(1, "").says("conflict in "+c.conflict, "nothing was applied")
			w.wantTree(".", before)
			d.carrel("apply", "--force").succeeds()
			d.hasChanges()
		})
	}
	w := newWorld(t)
	w.sh("seq 20 >f; mkdir d; echo g >d/g")
	d := w.draft()
	d.sh("sed -i 1s/1/draft/ f; rm -r d")
	w.sh("echo host >>f; chmod +x f; echo new >d/new")
	d.carrel("apply").succeeds().says("merged f")
	w.prints("test -x f; sed -n '1p;$p' f; ls d", "draft\nhost\nnew\n")
}

func TestWhatTheHostChangesDuringARunIsNeverOverwritten(t *testing.T) {
	w := newWorld(t)
	w.sh("for name in saved deleted; do echo old >$name; done; mkdir a b; echo a >a/f; echo b >b/f")
	d := w.draft()
	run := d.shell().do("for name in saved deleted a/f; do echo draft >>$name; done")
	w.sh("echo host >new; mv new saved; rm deleted; rm -r a; mv b a")
	run.end().succeeds()
	d.carrel("apply").want(1, "").says("conflict in saved", "conflict in deleted", "conflict in a/f")
	w.prints("cat saved a/f; ls", "host\nb\na\nsaved\n")
}

func TestDraftsThatRunAtOnceAreAppliedInTurn(t *testing.T) {
	w := newWorld(t)
	w.sh("seq 30 >shared")
	drafts := []agentsDraft{w.draft(), w.draft(), w.draft()}
	var runs []*running
	for i, line := range []string{"1", "30", "1"} {
		runs = append(runs, drafts[i].shell().do("sed -i "+line+"s/.*/"+drafts[i].name+"/ shared"))
	}
	drafts[0].carrel("apply").succeeds()
	drafts[1].carrel("apply").succeeds().says("merged shared")
	drafts[2].carrel("apply").want(1, "").says("conflict in shared")

	// A draft that was applied while it ran goes on from there.
	runs[0].do("sed -i 15s/.*/again/ shared").end().succeeds()
	drafts[0].carrel("apply").succeeds()
	w.prints("grep '[a-z]' shared", drafts[0].name+"\nagain\n"+drafts[1].name+"\n")
}

func TestOnlyTheHostsRulesLeaveFilesOutOfADraft(t *testing.T) {
	w := gitWorld(t)
	w.sh("printf 'build/\n*.log\n' >.gitignore; echo old >tracked.log; git add -f tracked.log")
	d := w.draft()
	d.sh(`mkdir build; echo x >build/a; echo x >build/b; echo x >new.log; echo new >tracked.log
		echo sneaky | tee -a .gitignore .git/info/exclude >sneaky`)
	d.hasChanges("modified .gitignore", "added sneaky", "modified tracked.log")
	d.carrel("apply").succeeds().says("left out 3 files", "--ignored")
	w.prints("ls", "file\nsneaky\ntracked.log\n")
	d.carrel("apply", "--ignored").succeeds()
	w.prints("ls build new.log", "new.log\n\nbuild:\na\nb\n")
}

func TestCommitsOfADraftArriveAsABranch(t *testing.T) {
	w := gitWorld(t)
	d := w.draft()
	ran := w.path("../ran")
	const commit = "git -c user.name=a -c user.email=a@a.test commit -qam "
	d.sh(`echo more >>file; ` + commit + `second; git gc -q; echo most >>file; ` + commit + `third
		git config core.fsmonitor 'touch ` + ran + `'; mkdir -p .git/hooks
		printf '#!/bin/sh\ntouch ` + ran + `' >.git/hooks/reference-transaction
		chmod +x .git/hooks/*`).says("and new commits")
	config := w.contents(".git/config")
	d.carrel("diff").succeeds().says("will arrive as the branch carrel/" + d.name)
	d.carrel("apply").succeeds().says("the branch carrel/" + d.name)
	d.carrel("apply", "--protected").succeeds()
	w.prints("git fsck --strict; git log --format=%s main; git log --format=%s carrel/"+d.name,
		"first\nthird\nsecond\nfirst\n")
	if _, err := os.Stat(ran); err == nil || w.contents(".git/config") != config {
		t.Error("a setting or a hook of the draft's reached the host")
	}

	// The agent may amend what it delivered, but not over the user's work.
	d.sh("git config --unset core.fsmonitor; rm .git/hooks/*; " + commit + "amended --amend")
	d.carrel("apply").succeeds()
	w.sh("git branch -f carrel/" + d.name + " $(git commit-tree -m mine HEAD^{tree})")
	d.sh(commit + "again --amend")
	d.carrel("apply").want(1, "").says("the host's branch has commits that the draft lacks")
}

func TestACommitOnTheHostDoesNotMoveADraftsHead(t *testing.T) {
	w := gitWorld(t)
	d := w.draft()
	d.sh("echo new >new; git add new")
	w.sh("echo host >host; git add host; git commit -qm host; git checkout -qb other")
	d.sh(`git -c user.name=a -c user.email=a@a.test commit -qm draft
		git branch --show-current; git log --format=%s --name-status`).
		want(0, "main\ndraft\n\nA\tnew\nfirst\n\nA\tfile\n")
}

func TestApplyHoldsBackProtectedNames(t *testing.T) {
	w := gitWorld(t)
	w.sh("git config core.hooksPath hooks; echo old >.envrc")
	d := w.draft()
	d.sh(`echo new >.envrc; mkdir -p hooks deep/.vscode evil sub/.git; echo x >hooks/pre-commit
		echo x >deep/.vscode/tasks.json
		echo x >evil/settings.json; ln -s evil .claude; echo x >sub/.git/config`)
	contains(t, d.carrel("diff").stdout, "# .envrc: protected name", "-old\n+new\n")
	d.carrel("apply").succeeds().
		says("held back .envrc", "held back .claude", "held back hooks/pre-commit",
			"held back deep/.vscode/tasks.json", "left out sub/.git")
	w.prints("ls -A; cat .envrc", ".envrc\n.git\nevil\nfile\nold\n")
	d.carrel("apply", "--protected").succeeds()
	w.prints("cat .envrc hooks/pre-commit deep/.vscode/tasks.json .claude/settings.json; ls -A sub 2>/dev/null || true",
		"new\nx\nx\nx\n")
}

func TestApplyHoldsBackAGitFolderByAnotherName(t *testing.T) {
	w := gitWorld(t)
	w.sh("git init -q --bare old.git; mkdir half; git rev-parse HEAD >half/HEAD")
	d := w.draft()
	d.sh(`for folder in new linked half old.git; do
			mkdir -p $folder/objects $folder/refs; touch $folder/objects/keep $folder/refs/keep
			git config -f $folder/config core.repositoryformatversion 0
			git config -f $folder/config alias.planted '!echo ran'
		done
		echo ref: refs/heads/main >new/HEAD; ln -s refs/heads/main linked/HEAD; echo a heading >HEAD`)
	d.carrel("apply").succeeds().
		says("held back new/HEAD", "held back linked/HEAD", "held back half/objects", "held back old.git/config")
	const try = "cat HEAD; for folder in new linked half old.git; do git -C $folder planted 2>/dev/null || echo no; done"
	w.prints(try, "a heading\nno\nno\nno\nno\n")
	d.carrel("apply", "--protected").succeeds()
	w.prints(try, "a heading\nran\nran\nran\nran\n")
}

func TestDeniedPathsAreAbsentInADraftAndNeverApplied(t *testing.T) {
	w := newWorld(t)
	w.sh("mkdir conf keys; echo secret | tee .env conf/a.pem keys/key >/dev/null; echo plain >conf/plain")
	const denied = "[.env, keys, '**/*.pem', {path: later, optional: true}]"
	d := w.draft(w.profile("filesystem: {write: [.], deny_read: %s}", denied)...)
	run := d.shell()
	w.sh("echo saved >new; mv new .env; echo secret >later")
	run.send("find . | sort; cat .env later 2>/dev/null || echo absent\n").
		expect(".", "./conf", "./conf/plain", "absent")
	run.do("rm -r conf; echo mine | tee .env new.pem later >/dev/null").end().succeeds()

	patch := d.carrel("diff").succeeds().stdout
	if strings.Contains(patch, "secret") || strings.Contains(patch, "saved") {
		t.Errorf("the patch shows a denied file: %s", patch)
	}
	d.carrel("apply", "--force", "--protected", "--ignored").succeeds().
		says("left out .env: the profile denies", "left out new.pem")
	w.prints("cat .env conf/* keys/* later; ls", "saved\nsecret\nsecret\nsecret\nconf\nkeys\nlater\n")
	w.draft().sh("cat .env").want(0, "saved\n")
}

func TestADraftsCommitsKeepTheDeniedFilesThatGitTracks(t *testing.T) {
	w := gitWorld(t)
	w.sh("mkdir vault; echo key > vault/key; echo A=1 > .env; git add .; git commit -qm second")
	d := w.draft(w.gitProfile("filesystem: {deny_read: [.env]}")...)
	d.sh("echo 1 >> file; git add -A; git commit -qm one")
	// By now the draft has an index of its own.
	d.flags = append(d.flags, w.profile("filesystem: {deny_read: [vault]}")...)
	if mounts.present() {
		d.sh("echo 2 >> file; git commit -qam two")
	}
	d.carrel("apply").succeeds()
	w.prints("git diff --name-status HEAD carrel/"+d.name+"; git ls-files -v .env", "M\tfile\nH .env\n")
}

func TestNoSandboxCanReadAnothersDraft(t *testing.T) {
	w := newWorld(t)
	notes := w.file("../home/notes", "granted")
	w.draft().sh("echo private >work")
	file := strings.TrimSpace(w.sh("find ../home -path '*/files/work'"))
	readsHome := []string{"--read", w.home}
	for _, flags := range [][]string{readsHome, w.draft(readsHome...).flags} {
		w.probes(flags, steps{"read " + notes, "granted", "read " + w.path(file), mounts.or("ENOENT", refused)})
	}
	w.probesOutside(steps{"read " + w.path(file), "private"})

	shared := w.file("../agents.yaml", "workdir: workspace\nfilesystem: {draft: [.]}")
	w.checkCommand("--names", "a,b", shared).succeeds()
	w.file("../agents.yaml", "workdir: workspace\nfilesystem: {write: [.]}")
	if r := w.checkCommand("--names", "a,b", shared); r.state.ExitCode() != 1 {
		t.Errorf("without drafts, check gave %v", r.state)
	}
}

func TestASandboxThatBeganBeforeTheFirstDraftCannotReachIt(t *testing.T) {
	for _, grant := range []string{"--read", "--write"} {
		t.Run(grant[2:], func(t *testing.T) {
			w := newWorld(t)
			w.file("../home/notes", "granted\n")
			wide := []string{grant, w.home}
			// It holds on to the store as soon as it can.
			const pry = `cd $0; cat notes; until test -e go; do cd .local/state/carrel/drafts/* && break; done 2>/dev/null
			read _; cat */current/files/work 2>/dev/null; true`
			early := w.start(w.command(wide, "sh", "-c", pry, w.home)).expect("granted")
			d := w.draft()
			if mounts.present() {
				w.probesOutside(steps{"stat " + w.home + "/.local/state/carrel/drafts", "ok"})
				d.sh("echo private >work")
			} else {
				w.refuses(d.flags, "a running sandbox is granted "+w.home, "XDG_STATE_HOME")
			}
			w.file("../home/go", "")
			early.send("\n").end().want(0, "")

			d.sh("echo private >work")
			w.prints("cat ../home/.local/state/carrel/drafts/*/*/current/files/work", "private\n")
			if !mounts.present() && grant == "--write" {
				w.refuses(wide, "cannot hide the drafts", "carrel discard")
				w.refuses(append(wide, "--dry-run"), "cannot hide the drafts", "carrel discard")
			}
			d.carrel("discard").succeeds()
			w.run(wide, "true").succeeds()
			w.run(append(wide, "--dry-run")).succeeds()
		})
	}
}

func TestALaterGrantAboveTheDraftsHidesThemBeforeThereAreAny(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	w.file("../home/.local/notes", "granted\n")
	s := w.stay()
	w.carrel("grant", s.name, "--read", w.home+"/.local").succeeds()
	w.probesOutside(steps{"stat " + w.home + "/.local/state/carrel/drafts", "ok"})
	w.draft().sh("echo private >work")
	s.exec("-c", "cd ~/.local; cat notes state/carrel/drafts/*/*/current/files/work").want(1, "granted\n")
}

func TestAPathFromTheProfileLeadsIntoTheDraft(t *testing.T) {
	w := newWorld(t)
	w.sh("mkdir bin")
	d := w.draft(w.profile("filesystem: {write: [.]}\nenv: {set: {PATH: %q}}", w.path("bin")+":/usr/bin:/bin")...)
	d.sh(`printf '#!/bin/sh\necho drafted' >bin/tool; chmod +x bin/tool; test "$(tool)" = drafted`)
}

func TestAWriteGrantInADraftIsPartOfIt(t *testing.T) {
	w := newWorld(t)
	w.sh("mkdir out; echo old >file")
	d := w.draft(w.profile("filesystem: {write: [., out, file]}")...)
	d.sh("echo new >out/new; echo new >file")
	w.prints("ls out; cat file", "old\n")
	d.hasChanges("modified file", "added out/new")
	w.refuses(append(w.profile("filesystem: {read: [.]}"), "--draft"), "no write grant holds the working directory")
	w.refuses(w.profile("filesystem: {read: [.], draft: [..]}"), "drafts are kept in")
}

func TestCheckpointsRollbackAndFork(t *testing.T) {
	w := newWorld(t)
	w.sh("mkdir d; echo old >d/old; echo old >gone")
	d := w.draft()
	run := d.shell().do("rm -r d gone; mkdir d; echo 1 >d/new; touch -d @1000 d/new")
	d.carrel("checkpoint", "one").succeeds()
	d.carrel("checkpoint", "one").want(125, "").says("already")
	d.carrel("checkpoint", "../x").want(125, "").says("not a plain word")
	run.do("echo 2 >>d/new")
	fork := w.draft()
	d.carrel("fork", fork.name).succeeds()

	w.refuses(d.flags, "in use by a running sandbox")
	d.carrel("rollback", "one").want(125, "").says("in use")
	d.carrel("discard").want(125, "").says("in use")
	contains(t, w.carrel("drafts").succeeds().stdout, "in use  one", "idle")

	check(t, run.do("echo 3 >later").Process.Kill())
	run.end()
	d.sh("cat later").want(0, "3\n")
	d.carrel("rollback", "none").want(125, "").says("it has one")
	d.carrel("rollback", "one").succeeds()
	d.sh("find . | sort; cat d/new; date -r d/new +%s").want(0, ".\n./d\n./d/new\n1\n1000\n")
	fork.sh("find . | sort; cat d/new").want(0, ".\n./d\n./d/new\n1\n2\n")
	fork.carrel("apply").succeeds()
	w.prints("find . | sort", ".\n./d\n./d/new\n")
}

func TestApplyCanBeHeldToTheReviewedState(t *testing.T) {
	w := newWorld(t)
	d := w.draft()
	run := d.shell().do("echo reviewed >file")
	state := d.report().State
	d.carrel("diff").says("--expect " + state)
	run.do("echo REVIEWED >file")
	d.carrel("apply", "--expect", state).want(1, "").says("has changed since it was reviewed")
	run.do("echo reviewed >file")
	d.carrel("apply", "--expect", state).succeeds()
	w.prints("cat file", "reviewed\n")
}

func TestADraftIsHeldToItsLimit(t *testing.T) {
	w := newWorld(t)
	d := w.draft(w.profile("filesystem: {write: [.]}\nlimits: {draft: 2MiB}")...)
	d.sh("head -c 1000000 /dev/zero >within")
	d.carrel("checkpoint", "small").succeeds()
	w.run(d.flags, "sh", "-c", "yes | head -c 3000000 >beyond; sleep 600").want(137, "").says("limits.draft is 2.0 MiB")
	w.refuses(d.flags, "limits.draft is 2.0 MiB")
	d.carrel("rollback", "small").succeeds()
	d.sh("ls").want(0, "within\n")
}

func TestDiffUsesColourAndAPagerOnATerminal(t *testing.T) {
	w := newWorld(t)
	d := w.draft()
	d.sh(`printf 'text\033[2J\n' >file; printf '\0' >binary`)
	w.console().press("TERM=xterm PAGER='sed s/^/paged:/' "+carrel()+" diff "+d.name+"\n").
		see("paged:Binary files /dev/null and b/binary differ", "paged:\x1b[32m+text\\x1b[2J\x1b[m", "--expect")
}
