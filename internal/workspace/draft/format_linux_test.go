package draft

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

// storedDraft installs testdata/format-1, which a run made. It must never be made anew: users keep such drafts.
// Its agent changed the first line of text, removed gone, made d anew, added link, and after the checkpoint added later.
func storedDraft(t *testing.T) (*fixture, *Draft) {
	f := newFixture(t, `mkdir d; printf '1\n2\n3\n4\n5\n' >text; echo old >gone; echo old >d/old`)
	path := f.store.Path("alice", f.host)
	check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	f.sh(".", "cp -R testdata/format-1/. "+filepath.Dir(path)+"; sed -i 's|/FOLDER|"+f.host+"|' "+path+"/draft.json")
	// git can store neither of these.
	for _, files := range []string{path + "/current/files", path + "/checkpoints/one/files"} {
		check(t, unix.Mknod(files+"/gone", unix.S_IFCHR, 0))
		check(t, unix.Setxattr(files+"/d", "user.overlay.opaque", []byte("y"), 0))
	}
	d, err := f.store.Find("alice", "", "/")
	check(t, err)
	return f, d
}

func TestADraftOfTheFirstFormatStillApplies(t *testing.T) {
	const show = "ls . d; cat text; readlink link"
	f, d := storedDraft(t)
	f.sh(f.host, "sed -i s/5/five/ text")
	_, err := d.Apply(ApplyOptions{})
	check(t, err)
	f.same(f.sh(f.host, show), ".:\nd\nlater\nlink\ntext\n\nd:\nnew\none\n2\n3\n4\nfive\ntext\n")

	f, d = storedDraft(t)
	check(t, d.Rollback("one"))
	_, err = d.Apply(ApplyOptions{})
	check(t, err)
	f.same(f.sh(f.host, show), ".:\nd\nlink\ntext\n\nd:\nnew\none\n2\n3\n4\n5\ntext\n")
}

func TestADraftOutlastsACrashThatEmptiesItsNewestFiles(t *testing.T) {
	f := newFixture(t, "echo old >file")
	d := f.work("alice", "echo new >added")
	f.sh(d.path, `truncate -s 0 draft.json current/*.json; ln -s 1 current/since; ln -s "another-boot 1 1" holder`)
	use, err := Take(Request{Store: f.store, Name: "alice", Folder: f.host, Kind: Copy, Limit: 1 << 30})
	check(t, err)
	if _, err := use.Close(); err != nil || use.Warning == "" {
		t.Errorf("got %v, and the warning %q", err, use.Warning)
	}
	_, err = use.draft.Apply(ApplyOptions{})
	check(t, err)
	f.same(f.sh(f.host, "cat added file"), "new\nold\n")
}

func TestADraftIsInUseUntilAKilledRunsProcessesAreGone(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "")
	use, err := Take(Request{Store: f.store, Name: "alice", Folder: f.host, Kind: Copy, Limit: 1 << 30})
	check(t, err)
	process := exec.Command("sleep", "600")
	check(t, process.Start())
	use.NoteInit(process.Process.Pid)
	use.release() // as the supervisor's death does
	if err := use.draft.Discard(); !errors.Is(err, ErrInUse) {
		t.Error("with its init alive, got", err)
	}
	check(t, process.Process.Kill())
	check(t, use.draft.Discard())
	_ = process.Wait() // it was killed
}
