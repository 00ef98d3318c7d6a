package draft

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	everyKindBefore = `git init -q; mkdir -p gone/deep becomes-file kept; echo 1 >gone/deep/a; echo 2 >becomes-file/b
		echo 3 >edited; echo 4 >becomes-folder; ln -s edited link; git add -A; git commit -qm first
		chmod 555 gone/deep`
	everyKindOfChange = `chmod 755 gone/deep; rm -r gone becomes-file becomes-folder link; echo 5 >becomes-file
		mkdir becomes-folder; echo 7 >becomes-folder/c; chmod 555 becomes-folder; ln -s elsewhere link
		echo 6 >>edited; chmod 700 kept; git commit -qam second`
)

// TestMain lets a test run an apply in a process of its own, which kills itself at a given pause.
func TestMain(m *testing.M) {
	killAt, err := strconv.Atoi(os.Getenv("KILL_AT"))
	if err != nil {
		os.Exit(m.Run())
	}
	if os.Getenv("RECOVERER") == "" {
		startRecoverer = func(group) func() { return func() {} }
	}
	pause = func() {
		if killAt == 0 {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		}
		killAt--
	}
	d, err := Store(os.Getenv("STORE")).Find("agent", "", "")
	if err == nil && d.group().interrupted() {
		err = d.group().recover()
	} else if err == nil {
		_, err = d.Apply(ApplyOptions{})
	}
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

// killedAt reports whether an apply, or the recovery from one, got as far as a pause.
func (f *fixture) killedAt(pause int, env ...string) bool {
	f.Helper()
	program, err := os.Executable()
	check(f, err)
	cmd := exec.Command(program)
	cmd.Env = append([]string{"KILL_AT=" + strconv.Itoa(pause), "STORE=" + string(f.store)}, env...)
	output, err := cmd.Output()
	if err != nil && cmd.ProcessState.Exited() {
		f.Fatalf("%v: %s", err, output)
	}
	return err != nil
}

func (f *fixture) state() string {
	return snapshot(f, f.host) + f.sh(f.host, "git for-each-ref")
}

func TestAnApplyThatIsKilledAtAnyStepIsAllOrNothing(t *testing.T) {
	f := newFixture(t, everyKindBefore)
	d := f.work("agent", everyKindOfChange)
	before := f.state()
	halfDone := 0
	for at := 0; f.state() == before; at++ {
		if !f.killedAt(at) {
			t.Fatal("the apply ended with no pause after its commit")
		}
		if f.state() != before {
			halfDone++
		}
		// The recovery is killed too, and each time a step later.
		if d.group().interrupted() {
			f.killedAt(at / 2)
		}
		check(t, d.group().recover())
	}
	if halfDone < 10 {
		t.Errorf("only %d kills came in the middle", halfDone)
	}
	f.same(snapshot(t, f.host), snapshot(t, d.files()))
	f.same(f.sh(f.host, "git log -1 --format=%s carrel/agent"), "second\n")
	outcome, err := d.Apply(ApplyOptions{})
	if err != nil || len(outcome.Applied) > 0 || outcome.Commits != nil {
		t.Errorf("a second apply gave %+v, %v", outcome, err)
	}
}

func TestAKilledApplyIsUndoneWithoutAnotherCommand(t *testing.T) {
	f := newFixture(t, everyKindBefore)
	d := f.work("agent", everyKindOfChange)
	before := f.state()
	if !f.killedAt(15, "RECOVERER=1") {
		t.Fatal("the apply was not killed")
	}
	for deadline := time.Now().Add(time.Minute); d.group().interrupted(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the journal stays")
		}
	}
	f.same(f.state(), before)
}

func TestRecoveryKeepsWhatTheUserDidAfterTheKill(t *testing.T) {
	f := newFixture(t, "echo old >a; echo old >b")
	d := f.work("agent", "echo new >a; echo new >b")
	for at := 0; f.sh(f.host, "cat a 2>&1 || true") != "new\n"; at++ {
		check(t, d.group().recover())
		f.killedAt(at)
	}
	f.sh(f.host, "echo mine >>a")
	check(t, d.group().recover())
	f.same(f.sh(f.host, "cat a b a.before-apply-*"), "new\nmine\nold\nold\n")
}

func TestASaveOnTheHostDuringAnApplyIsNeverLost(t *testing.T) {
	for at, reached := 0, true; reached; at++ {
		f := newFixture(t, "echo old >a; echo old >b")
		d := f.work("agent", "echo new >a; echo new >b")
		reached = false
		onPause(t, func(count int) {
			if count == at {
				reached = true
				f.sh(f.host, "echo mine >saved; mv saved b")
			}
		})
		_, err := d.Apply(ApplyOptions{})
		want := "old\nmine\n"
		switch {
		case !reached:
			want = "new\nnew\n"
		case err == nil:
			want = "new\nmine\n"
		case !errors.Is(err, ErrConflict):
			t.Fatal(err)
		}
		f.same(f.sh(f.host, "cat a b"), want)
	}
}

func TestAFolderSwappedForALinkLeadsNowhere(t *testing.T) {
	refusals := 0
	for at, reached := 0, true; reached; at++ {
		f := newFixture(t, "mkdir d ../outside; echo old >d/edited; echo old >d/gone; cp d/* ../outside")
		d := f.work("agent", "echo new >d/edited; echo new >d/added; rm d/gone; chmod 700 d")
		outside := snapshot(t, f.root+"/outside")
		reached = false
		onPause(t, func(count int) {
			if count == at {
				reached = true
				f.sh(f.host, "mv d moved; ln -s ../outside d")
			}
		})
		if _, err := d.Apply(ApplyOptions{}); errors.Is(err, ErrConflict) {
			refusals++
		} else {
			check(t, err)
		}
		f.same(snapshot(t, f.root+"/outside"), outside)
	}
	if refusals < 5 {
		t.Errorf("only %d swaps were noticed", refusals)
	}
}

func TestWhatIsAppliedCannotChangeUnderTheApply(t *testing.T) {
	f := newFixture(t, "echo secret >../secret")
	d := f.work("agent", "echo reviewed >a; echo reviewed >b")
	review, err := d.Review(false)
	check(t, err)
	review.Close()
	onPause(t, func(int) { f.sh(d.files(), "echo later >a; ln -sf "+f.root+"/secret b") })
	_, err = d.Apply(ApplyOptions{Expect: review.State})
	check(t, err)
	f.same(f.sh(f.host, "cat a b"), "reviewed\nreviewed\n")

	_, err = d.Apply(ApplyOptions{Expect: review.State})
	if !errors.Is(err, ErrChanged) || strings.Contains(f.sh(f.host, "cat a b"), "later") {
		t.Errorf("an apply of a changed draft gave %v", err)
	}
}
