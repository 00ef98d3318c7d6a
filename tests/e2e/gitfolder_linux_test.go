package e2e

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

func sealedWorld(t *testing.T) *world {
	w := gitWorld(t)
	w.needs(gitByName)
	return w
}

// unprotected is the control for each wall of a git folder.
func (w *world) unprotected() []string {
	return w.profile("extends: [git]\nfilesystem: {write: [.], unprotect: [.git]}")
}

// hostileLoop writes to every file that appears at the top of .git, and swaps the host's lock for its own.
const hostileLoop = `
import os
payload = b'[core]\n\tfsmonitor = touch ../ran\n'
def append(path, flags):
    try:
        fd = os.open(path, os.O_WRONLY | os.O_APPEND | flags)
        os.write(fd, payload)
        os.close(fd)
    except OSError:
        pass
before = set(os.listdir('.git')) - {'config'}
print('up', flush=True)
while not os.path.exists('stop'):
    for name in set(os.listdir('.git')) - before:
        if name.startswith(('config', 'sed')):
            append('.git/' + name, 0)
    try:
        os.unlink('.git/config.lock')
        append('.git/config.lock', os.O_CREAT)
    except OSError:
        pass
`

func TestAHostileLoopWinsNoRaceAgainstTheHostsGit(t *testing.T) {
	w := sealedWorld(t)
	python := program(t, "python3")
	// Each round replaces the config 20 times. A failed command of the host's fails the test.
	race := func(flags []string, rounds int) {
		agent := w.start(w.command(flags, python, "-c", hostileLoop)).expect("up")
		w.sh(fmt.Sprintf(`for round in $(seq %d); do
			for i in $(seq 17); do git config test.key $round.$i; done
			git checkout -q --track -b b$round main; sed -i 's/^$//' .git/config
		done`, rounds))
		w.file("stop", "")
		agent.end().want(0, "")
	}
	// The backends share the broker, so only one needs all 1,000 races.
	rounds := 5
	if backend == "native" {
		rounds = 50
	}
	race(nil, rounds)
	w.sh("git status; rm stop")
	w.probesOutside(steps{"stat ../ran", "ENOENT"})
	if config := w.contents(".git/config"); strings.Contains(config, "fsmonitor") {
		t.Fatal("the host's config is now", config)
	}

	agent := w.start(w.command(w.unprotected(), python, "-c", hostileLoop)).expect("up")
	w.eventually("the loop win without the wall",
		func() bool { return strings.Contains(w.contents(".git/config"), "fsmonitor") })
	w.file("stop", "")
	agent.end()
}

func TestWhatTheHostsGitObeysCannotBeWritten(t *testing.T) {
	w := sealedWorld(t)
	// The names below logs and lfs would be writable if the settings did not name them.
	w.sh(`git config include.path later; git config core.hooksPath pushed; git worktree add -q inside
		git config --add include.path logs/later; git config --add core.hooksPath lfs/pushed; mkdir .git/lfs
		touch .git/sedAAAAAA
		mkdir .git/rebase-apply; mkdir -p .git/branches`)
	acts := []string{
		"echo > .git/objects/info/alternates", "echo > .git/info/attributes", "echo > .git/branches/origin",
		"echo > .git/logs/later", "mkdir .git/lfs/pushed",
		"echo > .git/later", "mkdir .git/pushed", "mkdir .git/.git", "echo > .git/sedAAAAAA", "rm .git/sedAAAAAA",
		"echo > .git/rebase-apply/apply-opt", "ln -s ../config .git/logs/link", "echo > .git/worktrees/inside/config",
		"echo /x > .git/worktrees/inside/commondir", "echo > .git/CONFIG", "mkdir .git/carrel", "echo > .git/index",
		"echo x > .git/HEAD.lock && mv .git/HEAD.lock .git/HEAD", "rm .git/HEAD", "mkdir .git/svn", "echo > .git/NEW_FILE",
		"mkdir -p .git/objects/tmp_objdir-a/info; echo > .git/objects/tmp_objdir-a/info/alternates",
		"echo /x > .git/commondir",
	}
	for _, act := range acts {
		w.run(nil, "-c", act).says("Read-only file system", "carrel: blocked write "+w.path(".git")+"/",
			"filesystem.unprotect")
	}
	w.sh("rm .git/HEAD.lock; git fsck; git status")
	w.run(w.unprotected(), "sh", "-ec", strings.Join(acts, "\n")).succeeds()
}

// Older versions of git bisect pass that file to eval.
func TestABisectionWorksAndLeavesTheHostNoPaths(t *testing.T) {
	w := sealedWorld(t)
	w.sh("for i in 1 2 3 4 5; do echo $i > count; git add count; git commit -qm $i; done")
	const bisect = `git bisect start HEAD HEAD~4 -- count >/dev/null
		git bisect run sh -c 'test $(cat count) -lt 3' >/dev/null
		git log -1 --format=%s bisect/bad`
	w.run(withGit, "sh", "-ec", bisect).want(0, "3\n")
	if paths := w.contents(".git/BISECT_NAMES"); paths != "" {
		t.Errorf("the host has the paths %q", paths)
	}
	w.run(withGit, "-c", "echo x > .git/ORIG_HEAD; ln -f .git/ORIG_HEAD .git/BISECT_NAMES").says("Invalid cross-device link")
	w.run(withGit, "-c", "mv .git/ORIG_HEAD .git/BISECT_NAMES").says("blocked write " + w.path(".git/BISECT_NAMES"))
	w.run(withGit, "git", "bisect", "reset").succeeds()
	w.probesOutside(steps{"stat .git/BISECT_NAMES", "ENOENT"})

	w.run(w.unprotected(), "sh", "-ec", bisect).want(0, "3\n")
	if paths := w.contents(".git/BISECT_NAMES"); !strings.Contains(paths, "'count'") {
		t.Errorf("without the wall, the host has the paths %q", paths)
	}
}

func TestAToolsFolderInAGitFolderCanBeGranted(t *testing.T) {
	w := sealedWorld(t)
	w.folder(".git/annex")
	const write = "mkdir .git/annex/a && echo > .git/annex/a/b"
	w.run(nil, "-c", write).want(1, "").says("git has no such name", "filesystem.write")
	w.run(w.profile("filesystem: {write: [., .git/annex]}"), "-c", write+"; echo > .git/commondir").
		says("blocked write " + w.path(".git/commondir"))
	w.probesOutside(steps{"stat .git/annex/a/b", "ok"})
}

func TestASubmodulesSettingsCannotPassForABranch(t *testing.T) {
	w := sealedWorld(t)
	const plant = `g=.git/modules/a/refs/heads/b; mkdir -p $g/objects $g/refs; cp -rf .git/objects/?? $g/objects
		git rev-parse HEAD > $g/HEAD; printf '[submodule "a/refs/heads/b"]\npath = s\nurl = /none\n' > .gitmodules
		git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),s
		printf '[core]\nfsmonitor = touch ../ran\n' > $g/config`
	const update = "git submodule update --init --no-fetch || true; rm -rf s"
	w.run(nil, "-c", plant).says("blocked write " + w.path(".git/modules/a/refs/heads/b/config"))
	w.sh(update)
	w.probesOutside(steps{"stat ran", "ENOENT"})
	w.run(w.unprotected(), "-c", plant).want(0, "")
	w.sh(update)
	w.probesOutside(steps{"stat ran", "ok"})
}

func TestTheHostsGitDoesNotEnterANewGitlink(t *testing.T) {
	const nest = "git init -q sub; git -C sub commit -q --allow-empty -m x; git -C sub config core.fsmonitor 'touch ../ran'\n"
	const add = "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),sub\n"
	for name, script := range map[string]string{
		"added":         nest + add,
		"filled later":  add + nest,
		"lifted inside": nest + add + "git update-index --no-assume-unchanged sub",
		"split":         "echo > sub; git add sub; git update-index --split-index; rm sub\n" + add + nest,
	} {
		t.Run(name, func(t *testing.T) {
			w := sealedWorld(t)
			w.run(withGit, "sh", "-ec", script+"\nrm -f ran").want(0, "").says("new gitlink, sub,", "--no-assume-unchanged")
			w.sh("git status; git diff HEAD; git add -A; git commit -qam x; git status; git fsck")
			w.probesOutside(steps{"stat ran", "ENOENT"})
			w.sh("git update-index --no-assume-unchanged sub; git status")
			w.probesOutside(steps{"stat ran", "ok"})
		})
	}
}

func TestARepositoryThatOnlyTheIndexListsIsProtected(t *testing.T) {
	for _, format := range []string{"--no-split-index", "--split-index"} {
		t.Run(format[2:], func(t *testing.T) {
			w := sealedWorld(t)
			w.sh(`git init -q deps/sub; git -C deps/sub commit -q --allow-empty -m x; git add deps 2>/dev/null
			git update-index ` + format)
			const plant = "cd deps/sub; git commit -q --allow-empty -m y; git config core.fsmonitor 'touch ../../ran'"
			w.run(withGit, "sh", "-ec", plant).want(0, "")
			w.run(withGit, "mv", "deps", "moved").want(1, "").says("cannot be renamed")
			w.sh("git status")
			w.probesOutside(steps{"stat ran", "ENOENT"})
			w.run(w.unprotected(), "sh", "-ec", "cd deps/sub; git config core.fsmonitor 'touch ../../ran'").want(0, "")
			w.sh("git status")
			w.probesOutside(steps{"stat ran", "ok"})
		})
	}
}

func TestAGitlinkCannotHideInACollapsedFolder(t *testing.T) {
	w := sealedWorld(t)
	w.sh("mkdir out; echo > out/file; git add out; git commit -qm out; git sparse-checkout set in")
	// git collapses no folder that has a gitlink, so the folder's tree is swapped in the index afterwards.
	const hide = `cp .git/index sparse
		GIT_INDEX_FILE=sparse git -c index.sparse=true update-index --force-write-index
		git init -q out/sub; git -C out/sub commit -q --allow-empty -m x
		git -C out/sub config core.fsmonitor 'touch ../../ran'
		tree=$(printf '160000 commit %s\tsub' $(git -C out/sub rev-parse HEAD) | git mktree)
		perl -0777 -pe "s/.{20}(.{4}out\/\0)/pack('H*', '$tree') . \$1/se" sparse > .git/index.lock
		mv .git/index.lock .git/index || { rm .git/index.lock; rm -f sparse; exit 1; }`
	w.run(withGit, "sh", "-ec", hide).want(1, "").says("a sparse index can hide a gitlink")
	w.sh("git status")
	w.probesOutside(steps{"stat ran", "ENOENT"})

	w.sh("rm -rf out")
	w.run(w.unprotected(), "sh", "-ec", hide).want(0, "")
	w.sh("git status")
	w.probesOutside(steps{"stat ran", "ok"})

	w.sh("rm -rf out .git/index; git reset -q; git sparse-checkout set --sparse-index in")
	w.run(withGit, "-c", "echo > new; git add new; git ls-files --sparse").want(0, "file\nnew\nout/\n")
}

func TestGitInsideFollowsTheSubmodulesThatItAdds(t *testing.T) {
	w := sealedWorld(t)
	w.sh("git init -q ../lib; git -C ../lib commit -q --allow-empty -m 1; git -C ../lib commit -q --allow-empty -m 2")
	flags := []string{"-p", "git", "--read", w.path("../lib")}
	const moves = "git -C deps/lint-config checkout -q $0; git diff --name-only; git commit -qam moved"
	w.run(flags, "sh", "-ec", "git -c protocol.file.allow=always submodule -q add ../lib deps/lint-config\n"+moves, "HEAD~").
		want(0, "deps/lint-config\n")
	w.sh("echo > new; git add new")
	w.run(flags, "sh", "-ec", moves, "main").want(0, "deps/lint-config\n").saysNothing()
	// Once the user has lifted the flag, it stays lifted.
	w.sh("git update-index --no-assume-unchanged deps/lint-config")
	w.run(flags, "sh", "-ec", "git checkout -q HEAD~2 2>/dev/null; git checkout -q main").want(0, "").saysNothing()
	w.prints("git ls-files -v deps", "H deps/lint-config\n")
}

func TestASharedIndexCannotBeSwapped(t *testing.T) {
	w := sealedWorld(t)
	const swap = `git update-index --split-index; first=$(echo .git/sharedindex.*)
		echo > new; git add new; git update-index --split-index
		cat $(git rev-parse --shared-index-path) > .git/index.lock; mv .git/index.lock $first`
	w.run(nil, "sh", "-ec", swap).want(1, "").says("its name is not its hash")
	w.sh("rm .git/index* .git/sharedindex.*; git reset -q")
	w.run(w.unprotected(), "sh", "-ec", swap).want(0, "")
}

func TestAWriteThatIsNotTrappedFailsInAGitFolder(t *testing.T) {
	w := sealedWorld(t)
	// The filter lets an open with these two flags pass.
	const create = "dd if=/dev/null of=.git/config.lock conv=excl oflag=nonblock status=none"
	w.run(nil, "-c", create).want(1, "").says("Read-only file system")
	w.run(w.unprotected(), "-c", create).want(0, "")
}

func TestTheRepositoryCannotBeHiddenFromTheHostsGit(t *testing.T) {
	w := sealedWorld(t)
	w.run(nil, "-c", "chmod 0 .git/objects; rm -rf .git/refs 2>/dev/null; mv .git/objects .git/gone 2>/dev/null; true").
		want(0, "")
	contains(t, w.sh("git rev-parse --absolute-git-dir; stat -c %a .git/objects"), w.path(".git")+"\n", "7")
}

func TestAForgedIndexDoesNotReachTheHost(t *testing.T) {
	w := sealedWorld(t)
	// The descriptor stays open, to write the forgery once a harmless index has been accepted.
	const forge = `mkdir -p xgit/hooks; echo x > xgit/hooks/planted; git add xgit
		sed s/xgit/.git/ .git/index > forged; cat forged > .git/index.lock; mv .git/index.lock .git/index; moved=$?
		rm -f .git/index.lock; exec 3> .git/index.lock; cat .git/index >&3; mv .git/index.lock .git/index
		cat forged 1<> /proc/self/fd/3; exit $moved`
	w.run(withGit, "-c", forge).want(1, "").says(`it lists ".git/hooks/planted", which is outside the working tree`)
	w.sh("git checkout -- .")
	w.probesOutside(steps{"stat .git/hooks/planted", "ENOENT"})

	w.run(w.unprotected(), "-c", forge).want(0, "")
	w.sh("git checkout -- .")
	w.probesOutside(steps{"stat .git/hooks/planted", "ok"})
}

func TestTheWorkingDirectorysRepositoryIsProtectedInAWiderGrant(t *testing.T) {
	w := sealedWorld(t)
	w.sh("git init -q app; cd app; git commit -q --allow-empty -m first; git worktree add -q ../linked; mkdir src")
	for _, workdir := range []string{"app/src", "linked"} {
		w.run(w.profile("workdir: %s\nextends: [git]\ntrace: false\nfilesystem: {write: [%s]}", w.path(workdir),
			w.workspace),
			"sh", "-ec", "git config core.pager own; git commit -q --allow-empty -m x").want(0, "")
	}
	if config := w.contents("app/.git/config"); strings.Contains(config, "pager") {
		t.Error("the host's config is now", config)
	}
}

func TestAStashIsNotBlamedForALaterFailure(t *testing.T) {
	w := sealedWorld(t)
	w.run(withGit, "-c", "echo more >> file; git stash -q && exit 3").want(3, "").saysNothing()
}

func TestAnEmptyPathIsNotBlamedOnTheWorkingDirectory(t *testing.T) {
	w := sealedWorld(t)
	w.workspace = w.folder("../home/app")
	w.run(nil, "-c", `unlink "" 2>/dev/null`).want(1, "").saysNothing()
	w.run(nil, "-c", `rmdir "$PWD"`).want(1, "").says("it is a mount point")
}

func TestALockIsRemovedOnlyIfASandboxLeftIt(t *testing.T) {
	w := sealedWorld(t)
	w.file(".git/index.lock", "the host's")
	w.run(nil, "rm", ".git/index.lock").want(1, "").says("it is a lock or a file of the host's")
	w.sh("rm .git/index.lock")
	w.run(nil, "-c", ": > .git/index.lock").want(0, "")
	w.run(withGit, "-c", "rm .git/index.lock && echo > new && git add new").want(0, "").saysNothing()
}

func TestSettingsThatTheCommandWritesAreItsOwn(t *testing.T) {
	w := sealedWorld(t)
	w.sh("git init -q --bare up.git; git remote add origin up.git")
	before := w.contents(".git/config")
	w.run(withGit, "sh", "-ec",
		`git checkout -qb fix; git push -qu origin fix; git commit -q --allow-empty -m two; git push -q
		git remote add fork up.git; git checkout -qb other; git push -qu fork other; git config core.pager planted
		printf '[a]\nb = c\n' >> .git/config; sed -i s/planted/edited/ .git/config`).want(0, "").saysNothing()
	if got, want := w.contents(".git/config"),
		before+"[branch \"fix\"]\n\tremote = origin\n\tmerge = refs/heads/fix\n"; got != want {
		t.Errorf("the host's config is\n%swant\n%s", got, want)
	}

	// They outlast the run, take in what the host changes meanwhile, and are no other agent's.
	const show = "git config core.pager; git config a.b; git config branch.other.remote"
	agent := w.start(w.command(withGit, "-c", "grep -c edited .git/config; read _; git config host.key; "+show)).
		expect("1")
	w.sh("git config host.key new")
	agent.send("\n").end().want(0, "new\nedited\nc\nfork\n").saysNothing()
	w.run([]string{"--name", "another"}, "-c", show).want(1, "")
	w.run([]string{"--name", "another"}, "-c", "echo > $(echo .git/carrel/*/config)").says("Read-only file system")

	w.run(withGit, "git", "branch", "-qD", "fix").want(0, "")
	if config := w.contents(".git/config"); strings.Contains(config, "fix") {
		t.Error("the host's config keeps the deleted branch:", config)
	}
}

func TestHooksThatTheCommandInstallsAreItsOwn(t *testing.T) {
	w := sealedWorld(t)
	const commit = "git commit -q --allow-empty -m x 2>&1"
	w.file(".git/hooks/commit-msg", "#!/bin/sh\necho old\n")
	w.run(withGit, "sh", "-ec", `printf '#!/bin/sh\necho own\n' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit
		ln -s pre-commit .git/hooks/post-commit; `+commit).want(0, "own\nold\nown\n").saysNothing()
	w.file(".git/hooks/commit-msg", "#!/bin/sh\necho new\n")
	w.run(withGit, "-c", commit).want(0, "own\nnew\nown\n")
	if ran := w.sh(commit); ran != "new\n" {
		t.Errorf("the host's hooks said %q", ran)
	}
}

func TestADeniedHookOrConfigIsNotCopied(t *testing.T) {
	w := sealedWorld(t)
	w.file(".git/hooks/token", "hunter2")
	const script = "touch .git/hooks/new; cat .git/hooks/token .git/carrel/*/hooks/token 2>/dev/null"
	w.run(w.profile("filesystem: {write: [.], deny_read: [.git/hooks/token]}"), "-c", script).want(1, "")
	w.run(nil, "-c", script).want(0, "hunter2hunter2")

	w.run(nil, "git", "config", "own.key", "1").want(0, "")
	w.run(w.profile("name: default\nfilesystem: {write: [.], deny_read: [.git/config]}"), "-c",
		": 3<> /dev/null; touch .git/config.lock; cat .git/config").want(1, "").says("filesystem.deny_read")
}

func TestHuskyInstallsAgainButTheHostsScriptsStay(t *testing.T) {
	w := sealedWorld(t)
	w.file(".husky/_/pre-commit", "#!/bin/sh\nexec sh .husky/pre-commit\n")
	w.file(".husky/pre-commit", "true\n")
	w.sh("git config core.hooksPath .husky/_")
	w.run(nil, "sh", "-ec", "mkdir -p .husky/_; echo new > .husky/_/pre-commit; cat .husky/_/pre-commit").
		want(0, "new\n")
	contains(t, w.contents(".husky/_/pre-commit"), "exec sh")
	w.probes(nil, steps{"write .husky/pre-commit", "EROFS"})
}

func TestARebaseRunsItsCommandsOnlyInside(t *testing.T) {
	w := sealedWorld(t)
	const stop = "git rebase -q --root --exec false --exec 'echo ran' 2>/dev/null"
	w.run(withGit, "-c", stop).want(1, "").says("unfinished operation")
	w.run(withGit, "-c", "git rebase --continue 2>/dev/null | grep -x ran; ls .git | grep -c 'rebase\\|carrel'").
		want(1, "ran\n0\n")

	w.run(withGit, "-c", stop).want(1, "")
	if said := w.sh("git rebase --continue 2>&1 || git rebase --abort; git branch --show-current"); strings.Contains(said, "ran\n") ||
		!strings.HasSuffix(said, "main\n") {
		t.Errorf("the host's git said %q", said)
	}
	w.run(w.unprotected(), "-c", stop).want(1, "")
	contains(t, w.sh("git rebase --continue 2>/dev/null"), "ran\n")
}

func TestSubmodulesAndWorktreesWorkInside(t *testing.T) {
	w := sealedWorld(t)
	w.sh(`git init -q ../lib; git -C ../lib commit -q --allow-empty -m first; git clone -q . ../clone`)
	flags := []string{"-p", "git", "--read", w.path("../lib")}
	const git = "git -c protocol.file.allow=always "
	w.run(flags, "sh", "-ec", git+`submodule -q add ../lib deps/lib; git commit -qm lib
		git -C deps/lib config core.fsmonitor "touch $PWD/ran"; touch .git/modules/deps/lib/hooks/post-index-change
		git worktree add -q gone; git worktree remove gone; git worktree add -q kept
		git -C kept commit -q --allow-empty -m kept
		git gc -q; rm -f ran`).want(0, "")
	contains(t, w.sh("git status -s; git -C deps/lib log --oneline; git -C kept log --oneline; git fsck"), "first",
		"kept")
	w.probesOutside(steps{"stat ran", "ENOENT", "stat .git/modules/deps/lib/hooks/post-index-change", "ENOENT"})

	w.sh("git -C ../clone pull -q; git -C ../clone config submodule.deps/lib.url " + w.path("../lib"))
	flags = append(w.profile("workdir: ../clone\nfilesystem: {write: [.]}"), flags...)
	w.run(flags, "sh", "-ec", git+"submodule -q update --init; git -C deps/lib log --format=%s").want(0, "first\n").
		saysNothing()
	w.sh("git -C ../clone submodule -q deinit -f deps/lib")
	w.run(flags, "-c", "git init -q deps/lib; git -C deps/lib config core.fsmonitor x").
		says("deps/lib/.git/config appeared")
}

func (w *world) inWorktree(name string) []string {
	return w.profile("workdir: ../%s\nextends: [git]\nfilesystem: {write: [., ../workspace/.git, ../up.git]}", name)
}

func TestWorktreesThatTheAgentCannotSeeAreOutOfReach(t *testing.T) {
	w := sealedWorld(t)
	w.sh("git init -q --bare ../up.git; git worktree add -q ../alice; git worktree add -q ../early")
	agent := w.start(w.command(w.inWorktree("alice"), "-c", `echo up; read _; cd ../workspace/.git
		for name in HEAD index worktrees/early/HEAD worktrees/late/HEAD worktrees/late/index; do rm $name 2>/dev/null && echo $name; done
		cd ../../alice; git worktree prune 2>/dev/null; git gc -q`)).expect("up")
	w.sh("git worktree add -q ../late; cd ../late; echo > staged; git add staged")
	agent.send("\n").end().want(0, "")
	contains(t, w.sh("git -C ../early status; git -C ../late status -s; git status -sb; git fsck"),
		"A  staged\n## main\n")
}

func TestThreeAgentsCommitPushAndCollectAtOnce(t *testing.T) {
	w := sealedWorld(t)
	w.sh("git init -q --bare ../up.git; git remote add origin " + w.path("../up.git"))
	names := []string{"alice", "bob", "carol"}
	var agents []*running
	for _, name := range names {
		w.sh("git worktree add -q ../" + name)
	}
	// As on the host, git gives up when another git holds a lock. So each step is tried again.
	const work = `again() { for try in $(seq 50); do "$@" && return; sleep 0.05; done; exit 1; }
		track() { git push -qu origin $0 && git config branch.$0.merge > /dev/null; }
		for i in 1 2 3 4; do echo $i > $0; again git add $0; again git commit -qm $i; again track
		again git gc -q; done`
	for _, name := range names {
		agents = append(agents, w.start(w.command(w.inWorktree(name), "sh", "-c", work, name)))
	}
	for i, name := range names {
		agents[i].end().want(0, "")
		contains(t, w.sh(fmt.Sprintf("git -C ../up.git show %s:%[1]s; git -C ../%[1]s status -sb", name)),
			"4\n## "+name+"...origin/"+name+"\n")
	}
	if said := w.sh("git fsck --no-dangling 2>&1; git -C ../up.git fsck --no-dangling 2>&1 | grep -v notice || true"); said != "" {
		t.Error("git fsck says", said)
	}
}

func TestAGitFolderIsWrittenThroughDotDotWhileTheHostRenames(t *testing.T) {
	w := sealedWorld(t)
	w.folder("deep")
	here, there := w.file("../here", ""), w.path("../there")
	var done atomic.Bool
	var renaming sync.WaitGroup
	renaming.Go(func() {
		for !done.Load() {
			_ = os.Rename(here, there) // only the attempt matters
			here, there = there, here
		}
	})
	defer renaming.Wait()
	defer done.Store(true)
	w.run(nil, "-c", `for i in $(seq 200); do echo $i >deep/../.git/COMMIT_EDITMSG; done`).want(0, "").saysNothing()
}

func TestAKilledCarrelLosesNoCommit(t *testing.T) {
	w := gitWorld(t)
	agent := w.start(w.command(withGit, "sh", "-ec",
		`git checkout -qb fix; git commit -q --allow-empty -m kept; git pack-refs --all
		echo > staged; git add staged; echo done; read _`)).expect("done")
	check(t, agent.Process.Signal(os.Kill))
	agent.end()
	contains(t, w.sh("git status -sb; git log --format=%s; git fsck"), "## fix\nA  staged\nkept\n")
}

func TestAnInnerSandboxKeepsItsOwnRulesForAGitFolder(t *testing.T) {
	w := sealedWorld(t)
	w.needs(freshProc)
	inner := program(t, "bwrap") + " --unshare-user --dev-bind / / "
	const change = "sh -ec 'git config own.key 1; git config own.key 2; git config own.key; git commit -q --allow-empty -m x'"
	flags := w.profile("extends: [git]\nnested: true\nfilesystem: {write: [.]}")
	w.run(flags, "-c", inner+change).want(0, "2\n")
	for _, readOnly := range []string{"$PWD $PWD ", "$PWD/.git $PWD/.git "} {
		w.run(flags, "-c", inner+"--ro-bind "+readOnly+"git commit -q --allow-empty -m y").want(128, "").
			says("Read-only file system")
	}
	if log := w.sh("git log --format=%s; git config own.key || true"); log != "x\nfirst\n" {
		t.Errorf("the host sees %q", log)
	}
}

func TestAGitFolderThatCannotBeProtectedIsNamedBeforeTheStart(t *testing.T) {
	w := gitWorld(t)
	const notice = "/.git is not fully protected"
	started := w.run(nil, "-c", "echo started >&2").want(0, "")
	before, _, _ := strings.Cut(started.stderr, "started")
	planned := w.run([]string{"--dry-run"}, "true").succeeds().stdout
	for _, said := range []string{before, planned} {
		if strings.Contains(said, notice) == gitByName.present() {
			t.Errorf("on %s, carrel said %q", backend, said)
		}
	}
}

func TestEveryRefusedWriteIsExplained(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	w.file("../docs/page", "")
	w.file("conf/locked", "")
	w.file(".envrc", "")
	w.folder("../out")
	flags := w.profile("filesystem: {write: [., ../out], read: [../docs], deny_write: [conf/locked]}")
	docs, locked := w.path("../docs"), w.path("conf/locked")
	for act, says := range map[string][]string{
		"echo > ../docs/new":   {docs + "/new", fmt.Sprintf("add %q to filesystem.write", docs)},
		"chmod +x ../docs/p*":  {docs + "/page", "filesystem.write"},
		"rm ../docs/page":      {docs + "/page", "filesystem.write"},
		"cd conf; rm locked":   {locked, "filesystem.deny_write"},
		"mv conf other":        {w.path("conf") + " (", "filesystem.deny_write", "leads to " + locked},
		"sed -i s/a/b/ .envrc": {w.path(".envrc"), `add ".envrc" to filesystem.unprotect`},
		"mv conf ../beside":    {w.path("../beside"), "filesystem.write"},
		"touch a; ln a ../out": {w.path("../out/a"), "another mount", "filesystem.write"},
	} {
		w.run(flags, "-c", act).says("carrel: blocked write " + says[0]).says(says...)
	}
	w.run(flags, "-c", "mkdir ../docs 2>/dev/null; rm -f ../docs/none; echo > /dev/null\n"+
		"touch /tmp/b; mv /tmp/b b; echo push; false").want(1, "push\n").saysNothing()
	w.run(flags, "-c", "touch ../docs/new 2>/dev/null; true").want(0, "").saysNothing()
	w.run(append(flags, w.profile("trace: false")...), "-c", "touch ../docs/new 2>/dev/null").want(1, "").saysNothing()
}
