package e2e

import (
	"os"
	"strings"
	"testing"
)

func TestApplyTakesAHostileTreeSafely(t *testing.T) {
	w := newWorld(t)
	victim := w.folder("../victim")
	w.file("../victim/file", "victim's\n")
	w.link("was-link", victim)
	w.sh("mkdir was-folder; echo old >was-folder/file; echo old >was-file")
	before := w.snapshot("../victim")
	d := w.draft()
	d.sh(`rm -r was-*; mkdir was-link; echo new >was-link/file; ln -s ` + victim + ` was-folder; mkfifo was-file fifo
		echo linked >one; ln one two; echo x >setuid; chmod 6755 setuid
		echo start >sparse; truncate -s 1T sparse; echo end >>sparse
		mkdir -p closed/inner; echo hidden >closed/inner/file; chmod 0 closed/inner/file closed/inner closed
		for name in "$(printf 'a\nb')" "$(printf '\033[2J\377')" "$(printf '\342\200\256')" -rf ' ' '"'
		do echo odd >"./$name"; done
		perl -e 'for (1..300) { mkdir "d"; chdir "d" } open F, ">deep"'
		perl -e 'for (1..30) { mkdir "l" x 200; chdir "l" x 200 } open F, ">too-long"'`)

	for _, flags := range [][]string{nil, {"--stat"}, {"--json"}} {
		r := d.carrel("diff", flags...).succeeds()
		text := r.stdout + r.stderr
		if strings.ContainsAny(text, "\x1b\u202e") || !strings.Contains(text, "closed/inner/file") {
			t.Errorf("diff %v printed %q", flags, clip(text))
		}
	}
	d.carrel("checkpoint", "hostile").succeeds()
	d.carrel("rollback", "hostile").succeeds()
	d.carrel("apply").succeeds().says("left out fifo: it is a FIFO", "left out was-file", "left out lllll")
	d.hasChanges()

	if after := w.snapshot("../victim"); after != before {
		t.Errorf("the folder behind the links held\n%sand now\n%s", before, after)
	}
	w.prints("cat was-link/file was-file; readlink was-folder", "new\nold\n"+victim+"\n")
	w.prints("stat -c '%a %h' setuid one two; stat -c %a closed", "755 1\n644 1\n644 1\n0\n")
	w.prints("head -c6 sparse; tail -c4 sparse; test $(stat -c %b sparse) -lt 1000", "start\nend\n")
	w.prints("chmod -R u+rX closed; cat closed/inner/file; find d -name deep -printf '%d\n'", "hidden\n300\n")
	w.prints("find . -maxdepth 1 -size -2 -type f -exec cat {} + | grep -c odd; test ! -e fifo", "6\n")
	d.carrel("discard").succeeds()
}

// Here the store is on another mount than the folder, so the new files are staged in the folder.
func TestApplyOntoAFullDiskChangesNothing(t *testing.T) {
	w := newWorld(t)
	w.folder("small")
	name := newName()
	w.inOwnMounts(named(name, []string{"--draft"}), `set -e; mount -t tmpfs -o size=1m small small; cd small
		echo old >a; echo old >gone; head -c 700000 /dev/urandom >filler
		inside sh -c 'echo new >a; rm gone; yes | head -c 600000 >big'
		`+carrel()+` apply `+name+` || { echo $?; ls -A; cat a; }
		rm filler; `+carrel()+` apply `+name+`; ls -A; cat a`).
		want(0, "125\na\nfiller\ngone\nold\na\nbig\nnew\n").says("no space left on device; nothing was applied")
}

func TestAFailureHalfwayThroughApplyIsUndone(t *testing.T) {
	w := newWorld(t)
	w.sh("mkdir z; echo old | tee a gone z/file >/dev/null")
	d := w.draft()
	d.sh("echo new | tee a z/file >/dev/null; rm gone")
	before := w.listTree(".")
	if os.Getuid() == 0 {
		// Root can write any folder, but cannot rename across mounts.
		w.inOwnMounts(nil, "mount --bind z z; "+carrel()+" apply "+d.name).
			want(125, "").says("z/file", "nothing was applied")
	} else {
		w.sh("chmod 555 z")
		d.carrel("apply").want(125, "").says("z/file: permission denied; nothing was applied")
		w.sh("chmod 755 z")
	}
	w.wantTree(".", before)
	d.carrel("apply").succeeds()
	w.prints("cat a z/file", "new\nnew\n")
}

func TestAFolderOfTheHostsCanBeRenamedInADraft(t *testing.T) {
	w := gitWorld(t)
	w.sh(`mkdir -p src/deep/fixed other; echo a >src/a; echo b >src/deep/fixed/b; ln -s a src/link; echo c >other/c
		git add -A; git commit -qm second; echo secret >src/.env; touch -d @1000 src/deep; chmod 555 src/deep/fixed`)
	d := w.draft(w.profile("filesystem: {write: [.], deny_read: [src/.env]}")...)
	d.sh(`git mv src lib; perl -e 'rename "other/", "lib/other" or die $!'
		find * | sort | xargs; stat -c %Y lib/deep; stat -c %a lib/deep/fixed`).
		want(0, "file lib lib/a lib/deep lib/deep/fixed lib/deep/fixed/b lib/link lib/other lib/other/c\n1000\n555\n")
	d.carrel("apply").succeeds()
	w.prints("ls -A src lib; cat lib/deep/fixed/b", "lib:\na\ndeep\nlink\nother\n\nsrc:\n.env\nb\n")
}

func TestARenameInADraftCannotMoveAReadOnlyPath(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	w.sh("mkdir -p conf/deep; echo a >conf/a; echo fixed >conf/deep/fixed")
	d := w.draft(w.profile("filesystem: {write: [.], deny_write: [conf/deep/fixed]}")...)
	const rename = `perl -e 'rename "conf", "moved" or print "$!\n"'`
	d.sh(rename).want(0, "Invalid cross-device link\n")
	w.draft().sh(rename+"; ls").want(0, "moved\n")
	w.probes(d.flags, steps{"write conf/deep/fixed", "EROFS", "read conf/a", "a"})
	d.hasChanges()
}
