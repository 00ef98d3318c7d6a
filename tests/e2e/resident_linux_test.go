package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/landlock"
)

// These tests are part of the escape suite. In each, a hostile process is in the sandbox already.

func (w *world) needsProtectedInit() {
	if !mounts.present() && landlock.Version() < landlock.Scopes {
		lacks(w.T, "Landlock ABI 6")
	}
}

func TestKillingACallEndsItsWholeTreeAndNothingElse(t *testing.T) {
	w := newWorld(t)
	s := w.stay()
	bystanders, doomed := w.folder("bystanders"), w.folder("doomed")
	s.exec("--cwd", bystanders, "-c", "sleep 600 & setsid sleep 600 &").want(0, "")
	// One leaves its session, one its parent and environment, and one keeps changing its pid.
	w.file("doomed/hop", "#!/bin/sh\nsetsid ./hop &\n")
	const tree = `setsid sleep 600 & (env -i setsid sleep 600 &); ./hop; echo started; sleep 600`

	for round := 0; ; round++ {
		timeout := time.Duration(100<<round) * time.Millisecond
		r := s.exec("--cwd", doomed, "--timeout", timeout.String(), "-c", tree)
		if left := processesIn(doomed); r.state.ExitCode() != 124 || left != 0 {
			t.Fatalf("a timeout gave %v, and left %d processes", r.state, left)
		}
		if r.stdout == "started\n" {
			break
		}
	}

	client := w.start(s.execCommand("--cwd", doomed, "-c", tree)).expect("started")
	if processesIn(doomed) < 3 {
		t.Fatal("the call's processes cannot be seen")
	}
	check(t, client.Process.Kill())
	w.eventually("the dead client's processes end", func() bool { return processesIn(doomed) == 0 })
	if left := processesIn(bystanders); left != 2 {
		t.Errorf("%d of another call's 2 processes are left", left)
	}
}

func TestACommandCannotShedItsMark(t *testing.T) {
	w := newWorld(t)
	unmark := fmt.Sprint("unmark ", unix.RLIMIT_LOCKS)
	w.stay().exec(probe(), unmark, fmt.Sprint("unmark ", unix.RLIMIT_CORE)).want(0, "EPERM\nok\n")
	w.probesOutside(steps{unmark, "ok"})
}

func TestNoSignalEndsAStartedSandbox(t *testing.T) {
	w := newWorld(t)
	w.needsProtectedInit()
	s := w.stay()
	s.exec("-c", `echo kept > "$TMPDIR/note"; sleep 600 &`).want(0, "")
	s.exec("-c", `for s in HUP INT TERM SEGV STOP KILL; do kill -$s $PPID; done 2>/dev/null; echo alive`).want(0, "alive\n")
	if mounts.present() {
		// Without namespaces this would be aimed at the host's processes too.
		s.exec("-c", "kill -KILL -1; echo alive").want(0, "alive\n")
		s.exec(probe(), fmt.Sprint("syscall ", unix.SYS_PRLIMIT64, " 1 ", unix.RLIMIT_NOFILE, " ptr 0")).want(0, "EPERM\n")
	}
	w.console().press(fmt.Sprintf("%s exec %s -c 'kill -KILL $PPID; sleep 0.1'; echo ended $?\n", carrel(), s.name)).see("\nended ")
	s.exec("-c", `cat "$TMPDIR/note"`).want(0, "kept\n")
}

func TestAResidentCannotHoldUpInit(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	s := w.stay()
	resident := w.start(s.execCommand("-c", "echo waiting; until [ -e done ]; do kill -STOP -1; done 2>/dev/null; :")).expect("waiting")
	for range rounds(5) {
		// The command may be stopped, and so may its client. Either way its time runs out.
		s.exec("--detach", "--timeout", "20ms", "sleep", "600").want(0, "")
		s.script(`echo text | $carrel cp - $name:file && $carrel cp $name:file -`).want(0, "text\n")
	}
	w.file("done", "")
	resident.end().want(0, "")
}

func TestAResidentGetsNothingFromExecOrCp(t *testing.T) {
	w := newWorld(t)
	s := w.stay()
	w.file("../outside/input", "theirs")
	thief := w.start(s.execCommand(probe(), "thief done")).expect("waiting")
	s.script(fmt.Sprintf(`cd ../outside; for i in $(seq %d); do
		$carrel exec $name sleep 0.005 < input > output 2>> errors 5< . || exit
		$carrel cp input $name:~/copy && $carrel cp $name:~/copy back || exit
	done`, rounds(10))).want(0, "")
	w.console().press(fmt.Sprintf("for i in 1 2 3 4 5; do %s exec %s sleep 0.005; done; echo status $?\n", carrel(), s.name)).see("status 0")
	w.file("done", "")
	thief.end().want(0, "saw:\n")

	// The control: the thief does see what another command holds. Under landlock, only one of its own call.
	w.folder("outside")
	s.exec("-c", `rm done; (cd outside; exec sleep 600) & (sleep 0.5; : > done) & "$0" "thief done"; kill $!  2>/dev/null; :`, probe()).
		want(0, "waiting\nsaw: outside\n")
}

func TestAWorkingDirectoryCannotLeadOutThroughInitsDescriptors(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	s := w.stay()
	for fd := range 24 {
		s.exec("--cwd", fmt.Sprint("/proc/self/fd/", fd), "true").want(125, "").says("cannot enter the working directory")
	}
	s.exec("--cwd", "/proc/self/root", "pwd").want(0, "/\n")
}

func TestAPlantedLinkLeadsCpNowhereNew(t *testing.T) {
	w := newWorld(t)
	secret := w.file("../secret", "theirs")
	s := w.stay()
	s.exec("-c", `cd; ln -s "$0" secret; ln -s /proc/self/mem memory; ln -s /proc/self/exe program; ln -s /proc/self/fd/0 socket
		mkfifo fifo; mkdir tree; ln -s "$(dirname "$0")" tree/up; echo mine > file; ln -s file fine`, secret).want(0, "")
	w.carrel("cp", s.name+":~/fine", "-").want(0, "mine\n")
	const magicLink = "too many levels of symbolic links"
	memory := "permission denied"
	if os.Getuid() == 0 {
		memory = "do not reach into /proc"
	}
	for link, cause := range map[string]string{
		"secret": mounts.or("no such file", "permission denied"), "fifo": "not a regular file",
		"memory": memory, "program": magicLink, "socket": mounts.or(magicLink, "no such file"),
	} {
		w.carrel("cp", s.name+":~/"+link, "-").want(125, "").says("carrel: open ", cause)
		s.script(`echo changed | $carrel cp - $name:~/`+link).want(125, "").says("carrel: open ")
	}
	w.carrel("cp", s.name+":/proc/self/stat", "-").want(125, "").says("do not reach into /proc")

	// A link that one copy has brought out must not lead the next one astray.
	w.carrel("cp", s.name+":~/tree/.", w.folder("../out")).want(0, "")
	s.exec("-c", `cd; rm tree/up; mkdir tree/up; echo changed > tree/up/secret`).want(0, "")
	w.carrel("cp", s.name+":~/tree/.", "../out").want(125, "").says("is in the way")
	w.link("../out/file", secret)
	w.carrel("cp", s.name+":~/file", "../out/file").want(0, "")
	if w.contents(secret) != "theirs" || w.contents("../out/file") != "mine\n" {
		t.Error("a copy went through a link")
	}
}

func TestStopForAll(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	w.needsIsolation()
	// In a network namespace of its own, where no other test's agent is known.
	script := `for name in a b; do "$0" start --weak --name $name > /dev/null || exit; done; "$0" ps | wc -l; "$0" stop --all; "$0" ps | wc -l`
	w.finish(w.host(program(t, "unshare"), "--net", "--map-root-user", "sh", "-c", script, carrel())).want(0, "3\n1\n")
}

func TestAKilledSupervisorOrClientLeavesNothing(t *testing.T) {
	w := newWorld(t)
	temporary := w.folder("../tmp")
	w.env = append(w.env, "TMPDIR="+temporary)
	random := rand.New(rand.NewPCG(1, 1))
	for range rounds(4) {
		s := w.stay()
		supervisor := w.agents(s.name)[0].PID
		for range 3 {
			client := w.start(s.execCommand("-c", `: > "$TMPDIR/file"; setsid sleep 600 & sleep 600`))
			time.Sleep(time.Duration(random.Int64N(int64(20 * time.Millisecond))))
			if random.IntN(2) == 0 {
				check(t, client.Process.Kill())
			}
		}
		check(t, unix.Kill(supervisor, unix.SIGKILL))
	}
	w.wantNothingLeft(temporary)
}

func (w *world) wantNothingLeft(temporary string) {
	w.Helper()
	w.eventually("every process end", func() bool { return processesIn(w.workspace) == 0 })
	w.eventually("no file left", func() bool {
		left, _ := filepath.Glob(temporary + "/*")
		return len(left) == 0
	})
}

func TestServeKilledAtAnyMomentLeavesNothing(t *testing.T) {
	w := newWorld(t)
	temporary := w.folder("../tmp")
	w.env = append(w.env, "TMPDIR="+temporary)
	random := rand.New(rand.NewPCG(1, 2))
	for round := range rounds(6) {
		c := w.serve()
		id := c.startSandbox(nil)
		c.post("sandbox.start", c.startParams(nil))
		c.post("process.run", object{"sandbox": id, "command": `: > "$TMPDIR/file"; setsid sleep 600 & sleep 600`})
		time.Sleep(time.Duration(random.Int64N(int64(30 * time.Millisecond))))
		if round%2 == 0 {
			check(t, c.Process.Kill())
		} else {
			c.end().succeeds() // as when its client dies
		}
	}
	w.wantNothingLeft(temporary)
}

func TestManyCallsLeakNothing(t *testing.T) {
	w := newWorld(t)
	c := w.serve()
	id := c.startSandbox(nil)
	descriptors := func() int {
		entries, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", c.Process.Pid))
		return len(entries)
	}
	processes := func() int { return len(descendantsOf(c.Process.Pid)) }
	processesBefore := processes()
	// The first command makes what all later ones share.
	c.call("process.run", object{"sandbox": id, "args": []string{"true"}}, nil)
	descriptorsBefore := descriptors()
	for range rounds(30) {
		c.call("process.run", object{"sandbox": id, "command": "cat; true &", "stdin": "x"}, nil)
		c.call("process.run", object{"sandbox": id, "args": []string{"/no/such/program"}}, nil)
		c.call("file.write", object{"sandbox": id, "path": "~/file", "text": "x"}, nil)
		c.fails("file.read", object{"sandbox": id, "path": "~/missing"}, "file")
		var started struct{ Process int }
		c.call("process.start", object{"sandbox": id, "args": []string{"cat"}, "terminal": object{"rows": 5, "columns": 5}}, &started)
		c.call("process.release", object{"sandbox": id, "process": started.Process}, nil)
	}
	defer func() {
		t.Logf("descriptors: %d, then %d; processes: %d, then %d", descriptorsBefore, descriptors(), processesBefore, processes())
	}()
	w.eventually("all freed", func() bool { return descriptors() <= descriptorsBefore && processes() == processesBefore })
}

// descendantsOf has zombies too.
func descendantsOf(pid int) (all []int) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		for word := range strings.FieldsSeq(string(text)) {
			child, _ := strconv.Atoi(word)
			all = append(append(all, child), descendantsOf(child)...)
		}
	}
	return all
}
