package e2e

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
)

// staying is a sandbox that `carrel start` has made.
type staying struct {
	*world
	name, id string
}

func (w *world) startCommand(name string, flags []string) *exec.Cmd {
	return w.host(carrel(), slices.Concat([]string{"start", "--read", probe(), "--name", name}, backendFlags, flags)...)
}

func (w *world) stay(flags ...string) *staying {
	w.Helper()
	s := &staying{world: w, name: newName()}
	s.id = strings.TrimSpace(w.finish(w.startCommand(s.name, flags)).succeeds().stdout)
	w.Cleanup(func() { _ = exec.Command(carrel(), "stop", "--grace", "0s", s.id).Run() })
	return s
}

func (s *staying) execCommand(args ...string) *exec.Cmd {
	return s.host(carrel(), append([]string{"exec", s.name}, args...)...)
}

func (s *staying) exec(args ...string) result {
	s.Helper()
	return s.finish(s.execCommand(args...))
}

// script runs bash outside, in which $carrel is the binary and $name the sandbox.
func (s *staying) script(text string) result {
	s.Helper()
	return s.finish(s.host(program(s.T, "bash"), "-c", "carrel=$0 name=$1 probe=$2\n"+text, carrel(), s.name, probe()))
}

type execOutcome struct {
	Status         int
	Reason         string
	Stdout, Stderr string
	Truncated      bool
	Denials        []struct{ Kind, Target, Rule, Remedy string }
}

func (s *staying) execJSON(args ...string) (outcome execOutcome) {
	s.Helper()
	r := s.exec(append([]string{"--json"}, args...)...)
	check(s, json.Unmarshal([]byte(r.stdout), &outcome))
	if r.state.ExitCode() != outcome.Status {
		s.Errorf("the status is %d, and the object says %d", r.state.ExitCode(), outcome.Status)
	}
	return outcome
}

func TestCommandsShareASandbox(t *testing.T) {
	w := newWorld(t)
	w.env = append(w.env, "AT_START=start")
	secret := w.file("../secret", "theirs")
	docs := w.folder("../docs")
	s := w.stay("--env", "AT_START", "--read", docs)
	if listed := w.agents(s.name); len(listed) != 1 || listed[0].Run != s.id {
		t.Fatalf("start printed %q, and ps lists %v", s.id, listed)
	}
	s.exec("-c", `echo kept > "$TMPDIR/note"; printf '#!/bin/sh\necho own\n' > "$TMPDIR/tool"`).want(0, "")
	s.exec("-c", `cat "$TMPDIR/note"`).want(0, "kept\n")
	s.exec(probe(), "read "+secret, "write "+docs+"/new").want(0, absent+"\n"+readOnly+"\n")

	temporary := strings.TrimSpace(s.exec("-c", `echo "$TMPDIR"`).stdout)
	s.exec("--cwd", temporary, "./tool").want(126, "").says("cannot execute")
	s.exec("chmod", "+x", temporary+"/tool").want(0, "")
	s.exec("--env", "PATH="+temporary, "tool").want(0, "own\n")
	s.exec("no-such-command").want(127, "").says("command not found")
	s.exec("--cwd", "/no/where", "true").want(125, "").says("/no/where")
	s.exec("--", "printf", "%s", "\xff --json").want(0, "\xff --json")

	w.env = append(w.env, "AT_START=later", "AT_EXEC=exec")
	s.exec("-c", `echo "$AT_START,$AT_EXEC"`).want(0, "start,\n")
	s.exec("--env", "AT_EXEC", "--env", "B=b", "-c", `echo "$AT_EXEC,$B"`).want(0, "exec,b\n")
	s.script(`echo in | $carrel exec $name -c 'cat; echo err >&2; exit 3' 7<`+secret).want(3, "in\n").says("err")
	s.script(`$carrel exec $name -c 'echo x >&7' 7>../seven; cat ../seven`).want(0, "").says("7")
	if killed := s.exec("-c", "kill -TERM $$"); killed.state.String() != "signal: terminated" {
		t.Errorf("got %v", killed.state)
	}
	s.script(`$carrel exec $name yes | head -n 1; echo "${PIPESTATUS[0]}"`).want(0, "y\n141\n").saysNothing()
}

func TestAServerOfOneCallAnswersTheNext(t *testing.T) {
	w := newWorld(t)
	w.needs(feature{"commands that signal each other", []string{"seatbelt"}})
	s := w.stay()
	port := w.freePort()
	s.exec("--detach", "-c", `echo $$ > pid; exec "$0" "listen tcp 127.0.0.1:$1 hello" signals`, probe(), port).want(0, "")
	w.eventually("the server answer", func() bool { return s.exec(probe(), "dial tcp 127.0.0.1:"+port).stdout == "hello\n" })
	s.exec("-c", "kill -KILL $(cat pid)").want(0, "")
	w.eventually("the server end", func() bool { return s.exec(probe(), "dial tcp 127.0.0.1:"+port).stdout != "hello\n" })
}

func TestABackgroundChildOutlivesItsCall(t *testing.T) {
	w := newWorld(t)
	s := w.stay()
	const chatty = `(until [ -e go ]; do sleep 0.01; done; head -c 300000 /dev/zero && echo more >&2 && echo alive > "$0") & echo started`
	s.exec("-c", chatty, "plain").want(0, "started\n")
	w.console().press(fmt.Sprintf("%s exec %s -c '%s' tty; echo status $?\n", carrel(), s.name, chatty)).see("started\r\n", "status 0")
	w.file("go", "")
	for _, file := range []string{"plain", "tty"} {
		w.eventually(file, func() bool { return w.exists(file) })
	}
}

func TestExecCollectsOutputAndDenials(t *testing.T) {
	w := newWorld(t)
	s := w.stay()
	for range 2 {
		got := s.execJSON("-c", `printf 'a\377'; echo err >&2; curl -sf http://other.test/ || exit 4`)
		if got.Status != 4 || got.Reason != "exit" || got.Stdout != "a\ufffd" || got.Stderr != "err\n" || got.Truncated ||
			len(got.Denials) != 1 || got.Denials[0].Target != "other.test:80" || !strings.Contains(got.Denials[0].Remedy, "network.allow") {
			t.Errorf("got %+v", got)
		}
	}
	if got := s.execJSON("head", "-c", "3000000", "/dev/zero"); len(got.Stdout) != 1<<20 || !got.Truncated || len(got.Denials) > 0 {
		t.Errorf("got %d bytes, truncated %v, and %v", len(got.Stdout), got.Truncated, got.Denials)
	}
	if got := s.execJSON("no-such-command"); got.Status != 127 || !strings.Contains(got.Stderr, "not found") {
		t.Errorf("got %+v", got)
	}
	if got := s.execJSON("--timeout", "50ms", "sleep", "600"); got.Status != 124 || got.Reason != "time" {
		t.Errorf("got %+v", got)
	}
	s.exec("curl", "-sf", "http://other.test/").says("carrel: blocked connect other.test:80")
	secret := w.file("../secret", "theirs")
	s.exec("--trace", "cat", secret).want(1, "").says("carrel: blocked read " + secret)
}

func TestExecHasATerminal(t *testing.T) {
	w := newWorld(t)
	name := newName()
	w.startProbe(named(name), "wait").expect("waiting")
	exec := carrel() + " exec " + name
	c := w.console().press(exec+" --env PS1=inner: /bin/sh\n").see("inner:", "inner:").press("stty size\n").see("24 80")
	check(t, pty.Setsize(c.master, &pty.Winsize{Rows: 30, Cols: 100}))
	c.press("until stty size | grep '^30'; do sleep 0.01; done\n").see("30 100\r\n")
	c.press("exit 5\n").see("outer> ").press("echo status $?\n").see("status 5")

	c.press(exec + " $probe signals\n").see("waiting\r\n").press("\x03").see("SIGINT\r\n").press("\x1a").see("Stopped")
	// By its pid, since bash continues a job that it kills by number, which may then end before fg.
	c.press("kill $(jobs -p); fg; echo ended $?\n").see("ended 0")
	c.press(exec + "\n").press("echo in $CARREL; exit\n").see("in " + name)
}

func TestAStartedSandboxOutlivesItsLauncher(t *testing.T) {
	w := newWorld(t)
	name := newName()
	s := &staying{world: w, name: name}
	t.Cleanup(func() { _ = exec.Command(carrel(), "stop", name).Run() })
	c := w.console()
	// The pipe ends only if the supervisor has let go of both descriptors.
	c.press("'" + strings.Join(w.startCommand(name, nil).Args, "' '") + "' 9>&1 | cat; echo status $?\n").see("status 0")
	c.master.Close()
	check(t, syscall.Kill(w.agents(name)[0].PID, syscall.SIGHUP))

	s.exec("-c", "echo > ~/work; echo > .envrc").want(0, "").says(".envrc appeared")
	w.carrel("stop", name).want(0, "").says(".envrc appeared", "lost with the throw-away home")
	kept, _ := filepath.Glob(w.home + "/.local/state/carrel/warnings/" + name + "-*.txt")
	if len(kept) != 1 || !strings.Contains(w.contents(kept[0]), ".envrc appeared") {
		t.Errorf("the warnings are in %v", kept)
	}
	s.exec("true").want(125, "").says("no agent named")
}

func TestNoSandboxCanReadOrForgeAnothersWarnings(t *testing.T) {
	w := newWorld(t)
	folder := w.home + "/.local/state/carrel/warnings"
	read, write := []string{"--read", w.home}, []string{"--write", w.home}
	w.run(write, "true").succeeds()
	if mounts.present() {
		w.probesOutside(steps{"stat " + folder, "ok"}) // made, so that it is hidden from the start
	}

	file := w.file("../home/.local/state/carrel/warnings/other-1.txt", "theirs\n")
	const pry = `cat "$0"; echo forged >>"$0"; true`
	w.run(read, "sh", "-c", pry, file).want(0, "")
	w.run(append(read, "--read", folder), "cat", file).want(0, "theirs\n")
	if mounts.present() {
		w.run(write, "sh", "-c", pry, file).want(0, "")
	} else {
		w.run(write, "true").succeeds().says("cannot hide " + folder)
	}
	w.run([]string{"--write", folder}, "sh", "-c", pry, file).want(0, "theirs\n")
	if got := w.contents(file); got != "theirs\nforged\n" {
		t.Errorf("the file has %q", got)
	}
}

func TestStartRefusesAsRunDoesAndCreatesItsWorkdir(t *testing.T) {
	w := newWorld(t)
	w.finish(w.startCommand("x", []string{"--read", "missing"})).want(125, "").says("missing does not exist")
	w.finish(w.startCommand("x", []string{"true"})).want(125, "").says("carrel exec")
	w.finish(w.startCommand("x", []string{"--label", "bare"})).want(125, "").says("KEY=VALUE")

	w.finish(w.startCommand("x", w.profile("workdir: ~/agents/${name}"))).want(125, "").says("is not granted")
	if w.exists(w.home + "/agents") {
		t.Error("a folder was made that the profile does not grant")
	}
	s := w.stay(w.profile("workdir: ~/agents/${name}\nfilesystem: {write: [.]}")...)
	s.exec("-c", "echo made > file").want(0, "")
	contains(t, w.contents(w.home+"/agents/"+s.name+"/file"), "made")
}

func TestStopByLabelAndWhenIdle(t *testing.T) {
	// Other tests stop their supervisors, whose labels then cannot be asked for.
	w := newSerialWorld(t)
	team := "team=" + newName()
	first, second := w.stay("--label", team, "--label", "role=a"), w.stay("--label", team, "--label", "role=b")
	first.exec("-c", `(trap 'echo > asked; exit' TERM; echo > ready; while :; do sleep 0.01; done) >/dev/null 2>&1 &`)
	w.eventually("the trap", func() bool { return w.exists("ready") })
	w.carrel("stop", "--label", team, "--label", "role=a", "--grace", "3m").want(0, "")
	if !w.exists("asked") || len(w.agents(first.name)) != 0 || len(w.agents(second.name)) != 1 {
		t.Error("stop did not end the first alone, by SIGTERM")
	}
	w.carrel("stop", second.name, "--all").want(125, "").says("write `carrel stop NAME`")
	w.carrel("stop", "--label", team).want(0, "")
	w.carrel("stop", "--label", team).want(0, "")

	log := w.path("../log")
	idle := w.stay("--idle", "1ms", "--log", log)
	w.eventually("the idle sandbox end", func() bool { return strings.Contains(w.contents(log), `"reason":"idle"`) })
	idle.exec("true").want(125, "")
}

func TestCopyingInAndOut(t *testing.T) {
	w := newWorld(t)
	s := w.stay()
	w.file("../tree/sub/run", "#!/bin/sh\n")
	w.file("../tree/odd\n\xff name", "\x00\xff")
	w.link("../tree/link", "sub/run")
	check(t, syscall.Mkfifo(w.path("../tree/fifo"), 0o600))
	s.script(`$carrel cp ../tree $name:~/tree && $carrel cp $name:~/tree ../back && $carrel cp $name:~/tree/. ../back &&
		rm ../tree/fifo && diff -r --no-dereference ../tree ../back && test -x ../back/sub/run && test -L ../back/link`).
		want(0, "").says("skipped ../tree/fifo")
	s.script(`printf 'a\0b' | $carrel cp - $name:~/bytes && $carrel cp $name:~/bytes -`).want(0, "a\x00b")
	s.script(`$carrel cp $name:~/bytes ../back && cat ../back/bytes`).want(0, "a\x00b")

	w.file("shared", "work")
	w.carrel("cp", "shared", s.name+":shared").want(125, "").says("same file")
	contains(t, w.contents("shared"), "work")
	w.carrel("cp", "shared", s.name+":/usr/new").want(125, "").says("filesystem.write")
	w.carrel("cp", "a", "b").want(125, "").says("NAME:PATH")
}

func TestCpFollowsNoLinkThatTheSandboxCouldHavePlanted(t *testing.T) {
	w := newWorld(t)
	key := w.file("../keys/key", "private")
	s := w.stay()
	s.exec("sh", "-ec", "ln -s ../keys out; ln -s ../keys/key input; echo planted > ~/key").want(0, "")
	for _, args := range [][]string{
		{s.name + ":~/key", "out"}, {s.name + ":~/key", "out/key"},
		{"input", s.name + ":~/copy"}, {"out/key", s.name + ":~/copy"},
	} {
		w.carrel(append([]string{"cp"}, args...)...).want(125, "").says("could have planted the symlink")
	}
	contains(t, w.contents(key), "private")

	w.link("../own", "keys")
	w.carrel("cp", "../own/key", s.name+":~/copy").want(0, "")
	w.carrel("cp", s.name+":~/key", "../own").want(0, "")
	contains(t, w.contents(key), "planted")
}
