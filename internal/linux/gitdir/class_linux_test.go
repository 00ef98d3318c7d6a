package gitdir

import (
	"strings"
	"testing"
)

func TestEachNameInAGitFolderHasItsRule(t *testing.T) {
	for want, names := range map[class]string{
		data: "objects/ab/cdef objects/info/packs refs/heads/config refs/heads/hooks/x refs/heads/é logs/HEAD " +
			"logs/refs/heads/config packed-refs.new ORIG_HEAD FETCH_HEAD.lock " +
			"info/exclude lfs/tmp/1 reftable/tables.list",
		marked: "index.lock HEAD.lock index.stash.1 sharedindex_AbCdEf sedAbCdEf " +
			"objects info/refs_AbCdEf next-index-7.lock .COMMIT_EDITMSG.swp",
		unknown: "some-tool some-tool/state svn/.metadata NEW_FILE info/grafts info/lefthook-remotes/x " +
			"config.tmp .carrel-config-1",
		checked:     "HEAD index INDEX sharedindex.0123 MERGE_RR",
		bisectPaths: "BISECT_NAMES bisect_names",
		config:      "config config.worktree",
		configLock:  "config.lock config.worktree.lock",
		private:     "hooks hooks/pre-commit rebase-merge/git-rebase-todo rebase-apply/apply-opt sequencer/opts",
		refused: "commondir COMMONDIR Config CONFIG.lock Hooks/x conﬁg .git " +
			"objects/tmp_objdir-a/info/alternates logs/config refs/config refs/hooks/x " +
			"refs/heads/.git/config objects/info/alternates objects/info/http-alternates info/attributes " +
			"remotes/origin branches/origin carrel carrel/0123/file",
	} {
		for name := range strings.FieldsSeq(names) {
			if got := classify(repositoryFolder, name); got != want {
				t.Errorf("%s has class %d, want %d", name, got, want)
			}
		}
	}
	for name, want := range map[string]class{
		"config": refused, "hooks/x": refused, "commondir": commonDir, "config.worktree": config, "HEAD": data,
		"index": checked,
	} {
		if got := classify(worktreeFolder, name); got != want {
			t.Errorf("a worktree's %s has class %d, want %d", name, got, want)
		}
	}
}

func TestASubmodulesBranchCannotBeABisectionsPaths(t *testing.T) {
	if !hidesObeyedName("refs/heads/b/BISECT_NAMES") || hidesObeyedName("refs/heads/b/names") {
		t.Error("only the first of these is more than a branch to the submodule a/refs/heads/b")
	}
}
