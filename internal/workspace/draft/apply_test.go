package draft

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/carrel-sandbox/carrel/internal/workspace/draft/tree"
)

func TestNamesThatAFileSystemMayTakeForTheSameAreCoveredToo(t *testing.T) {
	f := newFixture(t, "echo secret >.env")
	d := f.work("agent", `mkdir .GIT "$(printf '.g\342\200\214it')" .VSCode
		for folder in .G* .g* .V*; do echo x >"$folder/config"; done; echo x >.ENV; echo x >plain`, ".env")
	outcome, err := d.Apply(ApplyOptions{})
	check(t, err)
	f.same(f.sh(f.host, "ls -A"), ".env\nplain\n")
	if !slices.Equal(outcome.HeldBack, []string{".VSCode/config"}) {
		t.Errorf("held back %q", outcome.HeldBack)
	}
}

func TestADenialCoversEverySpellingWithALigature(t *testing.T) {
	d := (&Draft{Folder: "/work", rules: rules{
		Hidden: []text{".ssh", "stuff", "file", "flag", "office", "baffle"},
		Globs:  []text{"/work/?.pem", "/work/[^a].key", "/work/pass*"},
	}}).denials()
	for _, path := range []string{
		".\u00dfh", ".\u1e9eH", "\ufb05u\ufb00", "\ufb06uff", "\ufb01le", "\ufb02ag", "o\ufb03ce", "ba\ufb04e",
		"\u00df.pem", "A.key", "pa\u00dfword",
	} {
		if !d.covers(path, false) {
			t.Errorf("%+q is not denied", path)
		}
	}
	for _, path := range []string{".sh", "\u00df", "a.key"} {
		if d.covers(path, false) {
			t.Errorf("%+q is denied", path)
		}
	}
}

func TestADenialCoversComposedAndDecomposedAccents(t *testing.T) {
	for _, denied := range []text{"cl\u00e9", "cle\u0301"} {
		d := (&Draft{Folder: "/work", rules: rules{
			Hidden: []text{denied}, Globs: []text{"/work/" + denied + ".*", "/work/??[\u00e9].pem"},
		}}).denials()
		for _, name := range []string{"cl\u00e9", "cle\u0301", "CL\u00c9", "CLE\u0301", "cle\u200c\u0301", "cle"} {
			for _, path := range []string{name, name + ".key", "a" + name[1:] + ".pem"} {
				if got := d.covers(path, false); got != (name != "cle") {
					t.Errorf("with %+q denied, %+q is denied: %v", denied, path, got)
				}
			}
		}
	}
}

func TestHardLinksCannotMultiplyADraftBeyondItsLimit(t *testing.T) {
	f := newFixture(t, "true")
	use, err := Take(Request{Store: f.store, Name: "agent", Folder: f.host, Kind: Copy, Limit: 1 << 20})
	check(t, err)
	f.sh(use.Files(), "yes | head -c 600000 >a; ln a b")
	_, err = use.Close()
	check(t, err)
	if _, err = use.draft.Apply(ApplyOptions{}); err == nil || !strings.Contains(err.Error(), "limits.draft") {
		t.Errorf("got %v", err)
	}
	f.same(f.sh(f.host, "ls"), "")
}

func TestATreeOfAnyDepthCanBeDiscarded(t *testing.T) {
	f := newFixture(t, "true")
	d := f.work("agent", "true")
	top, err := tree.OpenOwn(d.files())
	check(t, err)
	defer top.Close()
	check(t, os.Mkdir(d.files()+"/d", 0o755))
	for range tree.MaxDepth + 10 {
		check(t, os.Mkdir(d.files()+"/outer", 0o755))
		check(t, os.Rename(d.files()+"/d", d.files()+"/outer/d"))
		check(t, top.Move("outer", top, "d"))
	}
	if err := d.Checkpoint("deep"); !errors.Is(err, tree.ErrTooDeep) {
		t.Errorf("a checkpoint gave %v", err)
	}
	check(t, d.Discard())
	f.same(f.sh(string(f.store), "find . -name d"), "")
}

func TestACheckpointSharesTheFilesThatHaveNotChanged(t *testing.T) {
	f := newFixture(t, "true")
	d := f.work("agent", "echo 1 >same; echo 1 >changed")
	check(t, d.Checkpoint("first"))
	// As if the first had been taken a while after the files were written.
	check(t, writeJSON(d.checkpointPath("first")+"/taken.json", d.taken("first")+int64(clockTick)))
	f.work("agent", "echo 2 >changed")
	check(t, d.Checkpoint("second"))
	f.same(f.sh(d.checkpointPath("second")+"/files", "find * -links 2; cat changed"), "same\n2\n")

	check(t, d.Rollback("second"))
	f.work("agent", "echo 3 >>same")
	check(t, d.Rollback("first"))
	f.same(f.sh(d.files(), "cat same changed"), "1\n1\n")
}

func TestADraftOfANewerFormatIsRefusedAndKept(t *testing.T) {
	f := newFixture(t, "true")
	d := f.work("agent", "echo work >file")
	check(t, os.WriteFile(d.path+"/draft.json", []byte(`{"format": 2, "rules": "of another shape"}`), 0o600))
	d, err := f.store.Find("agent", "", "")
	check(t, err)
	_, applyErr := d.Apply(ApplyOptions{})
	_, takeErr := Take(Request{Store: f.store, Name: "agent", Folder: f.host, Kind: Copy})
	for _, err := range []error{applyErr, takeErr, d.Checkpoint("tag"), d.Discard()} {
		if err == nil || !strings.Contains(err.Error(), "a newer carrel made it, in format 2") {
			t.Errorf("got %v", err)
		}
	}
	f.same(f.sh(d.files(), "cat file"), "work\n")
}

func TestBrokenOrForgedCommitsChangeNothing(t *testing.T) {
	for name, script := range map[string]string{
		"a missing object": `echo new >b; git add b; git commit -qm b
			rm -f .git/objects/$(git rev-parse HEAD:b | sed 's,..,&/,')`,
		"an object under another's name": `echo new >b; echo other >c; git add b c; git commit -qm b; cd .git/objects
			cp -f $(git rev-parse HEAD:c HEAD:b | sed 's,..,&/,')`,
		"a tree with a git folder": `tree=$(printf '100644 blob %s\t.git\n' $(git rev-parse HEAD:a) | git mktree)
			git update-ref HEAD $(git commit-tree -m bad $tree)`,
		"a branch that is a blob": `blob=$(echo x | git hash-object -w --stdin); echo $blob >.git/HEAD`,
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "git init -q; echo old >a; git add a; git commit -qm first")
			d := f.work("agent", "echo new >a; "+script)
			before := f.state()
			if _, err := d.Apply(ApplyOptions{}); err == nil {
				t.Error("it was applied")
			}
			f.same(f.state(), before)
			_, err := d.Apply(ApplyOptions{Paths: []string{"."}})
			check(t, err)
			f.same(f.sh(f.host, "cat a; git branch --list 'carrel/*'"), "new\n")
		})
	}
}
