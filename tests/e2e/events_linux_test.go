package e2e

import (
	"encoding/json"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestTheLogKeepsOrderAndTellsDenialsFromTheOperator(t *testing.T) {
	w := newWorld(t)
	name, log := newName(), w.path("../log")
	const refusedThrice = "for i in 1 2 3; do curl -sf http://other.test/; done; echo waiting; read line"
	agent := w.start(w.command(named(name, []string{"--log", log}), "-c", refusedThrice)).expect("waiting")
	w.carrel("grant", name, "--allow", "other.test").want(0, "")
	w.carrel("revoke", name, "--allow", "other.test").want(0, "")
	w.carrel("stop", name).want(0, "")
	agent.end()

	var kinds, times []string
	for line := range strings.Lines(w.contents(log)) {
		var r struct{ Time, Kind string }
		check(t, json.Unmarshal([]byte(line), &r))
		kinds = append(kinds, r.Kind)
		times = append(times, r.Time)
	}
	if got := strings.Join(kinds, " "); got != "start connect connect grant grant grant exit" {
		t.Errorf("the log has %s", got)
	}
	if !slices.IsSortedFunc(times, func(a, b string) int { return parseTime(t, a).Compare(parseTime(t, b)) }) {
		t.Errorf("the times are %v", times)
	}
	denied := w.carrel("log", log, "--denied").succeeds().stdout
	if strings.Count(denied, "\n") != 2 || strings.Count(denied, "connect") != 2 {
		t.Errorf("--denied shows: %s", denied)
	}
}

func parseTime(t *testing.T, text string) time.Time {
	parsed, err := time.Parse(time.RFC3339Nano, text)
	check(t, err)
	return parsed
}

func TestExitIsLastInATracedRun(t *testing.T) {
	w := newWorld(t)
	secret, log := w.file("../secret", "theirs"), w.path("../log")
	// Readers are still being refused when the command ends.
	const script = `for i in 1 2 3 4; do while :; do [ -r "$0" ]; done & done; cat "$0"`
	for range rounds(5) {
		w.run([]string{"--trace", "--log", log}, "-c", script, secret).want(1, "")
		lines := strings.Split(strings.TrimSpace(w.contents(log)), "\n")
		contains(t, lines[len(lines)-2], `"kind":"read"`)
		contains(t, lines[len(lines)-1], `"kind":"exit"`)
	}
}

func TestAFullStderrStallsNoRefusalAndNoGrant(t *testing.T) {
	w := newWorld(t)
	name := newName()
	reader, stderr, err := os.Pipe()
	check(t, err)
	defer reader.Close()
	_, err = unix.FcntlInt(stderr.Fd(), unix.F_SETPIPE_SZ, 4096)
	check(t, err)
	// Once the pipe is full, a new protected name draws a warning that cannot be written.
	cmd := w.command(named(name, []string{"--log", w.path("../log")}), "-c",
		`head -c 4096 /dev/zero >&2; : > .envrc; until [ -e go ]; do sleep 0.01; done; curl -sf http://other.test/; echo $? > status`)
	cmd.Stderr = stderr
	check(t, cmd.Start())
	stderr.Close()
	w.eventually("the warning", func() bool { return w.exists("../log") && strings.Contains(w.contents("../log"), `"kind":"protect"`) })
	w.carrel("grant", name, "--allow", "ok.test").want(0, "")
	w.file("go", "")
	w.eventually("the refusal", func() bool { return w.exists("status") && w.contents("status") == "22\n" })
	said, _ := io.ReadAll(reader)
	contains(t, string(said), ".envrc appeared")
	check(t, cmd.Wait())
}

func TestAFIFOCannotBeReopenedForWritingWithoutLandlock(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	fifo := w.path("../fifo")
	check(t, unix.Mkfifo(fifo, 0o600))
	both, err := os.OpenFile(fifo, os.O_RDWR, 0)
	check(t, err)
	defer both.Close()
	// The probe prints which file its stdin is. Were that the FIFO, it could open it again to write.
	isTheFIFO := func(launcher ...string) bool {
		reading, err := os.Open(fifo)
		check(t, err)
		defer reading.Close()
		cmd := w.host(probe(), slices.Concat([]string{"without landlock"}, launcher, []string{probe(), "readlink /proc/self/fd/0"})...)
		cmd.Stdin = reading
		return !strings.HasPrefix(w.finish(cmd).succeeds().stdout, "pipe:")
	}
	if isTheFIFO(w.command(nil).Args...) || !isTheFIFO() {
		t.Error("the command was given the FIFO itself, or the control was not")
	}
}
