package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
)

type listedDenial struct {
	Agent, Kind, Target, Rule, Remedy string
	Count                             int
	Waiting                           bool
}

func (w *world) parseDenial(line string) (d listedDenial) {
	w.Helper()
	check(w, json.Unmarshal([]byte(line), &d))
	return d
}

// denials is empty while the agent is not running yet.
func (w *world) denials(name string) (all []listedDenial) {
	w.Helper()
	for line := range strings.Lines(w.carrel("denials", name, "--json").stdout) {
		all = append(all, w.parseDenial(line))
	}
	return all
}

func (w *world) waitsFor(name, target string) {
	w.Helper()
	w.eventually(name+" wait for "+target, func() bool {
		isIt := func(d listedDenial) bool { return d.Waiting && d.Target == target }
		return slices.ContainsFunc(w.denials(name), isIt)
	})
}

func TestDenialsNeedNoLog(t *testing.T) {
	w, name := newWorld(t), newName()
	w.needs(ownNetwork)
	const refused = "fetch connect no.test:443"
	flags := named(name, w.allowing(), w.profile(`network: {ask: [ask.test], ask_timeout: 3m}`))
	agent := w.startProbe(flags, refused, refused, "fetch connect ask.test:443")
	agent.expect("403", "403")
	w.waitsFor(name, "ask.test:443")
	listed := w.denials(strings.ToLower(name))
	want := listedDenial{
		name, "connect", "no.test:443", "not in network.allow", `add "no.test:443" to network.allow`, 2, false,
	}
	if len(listed) != 2 || listed[0] != want || listed[1].Remedy != "carrel grant "+name+" --allow ask.test:443" {
		t.Errorf("got %+v", listed)
	}
	text := w.carrel("denials").succeeds().stdout
	contains(t, text, name+"  denied   connect no.test:443  x2", name+"  WAITING  connect ask.test:443")
	w.carrel("denials", newName()).want(125, "").says("no agent named")

	check(t, agent.Process.Signal(syscall.SIGSTOP))
	// Its threads run on for a moment after the signal is sent.
	_, err := syscall.Wait4(agent.Process.Pid, nil, syscall.WUNTRACED, nil)
	check(t, err)
	w.carrel("denials", name).want(0, "").says(name + " does not answer")
}

func TestFollowingDenialsSeesLaterRunsToTheirEnd(t *testing.T) {
	w, name := newWorld(t), newName()
	w.needs(ownNetwork)
	follower := w.start(w.host(carrel(), "denials", "--follow", "--json", name))
	agent := w.startProbe(named(name, w.allowing()), "fetch connect first.test:1", "wait", "fetch connect last.test:1")
	if d := w.parseDenial(follower.line()); d.Target != "first.test:1" {
		t.Errorf("got %+v", d)
	}
	agent.send("\n").end().succeeds()
	if d := w.parseDenial(follower.line()); d.Target != "last.test:1" {
		t.Errorf("got %+v", d)
	}
}

func TestTheTraceKeyListsRefusedFiles(t *testing.T) {
	w, name := newWorld(t), newName()
	hidden := w.file("../elsewhere/\x1b[2Jnotes", "text")
	for _, trace := range []bool{false, true} {
		flags := named(name, w.profile(writesWorkspace+"trace: %v", trace))
		agent := w.start(w.command(flags, "-c", `cat "$0" 2>/dev/null; echo tried; read go`, hidden)).expect("tried")
		isListed := func() bool {
			return slices.ContainsFunc(w.denials(name), func(d listedDenial) bool { return d.Target == hidden })
		}
		if trace {
			w.eventually("the refused file", isListed)
			contains(t, w.carrel("denials", name).stdout, `\x1b[2Jnotes`)
		} else if isListed() {
			t.Error("it is listed without trace")
		}
		agent.end()
	}
}

func TestJSONEscapesWhatCouldMoveACursor(t *testing.T) {
	w, name := newWorld(t), newName()
	// encoding/json would leave both as they are: a one-character CSI, and a right-to-left override.
	const raw, escaped = "\u009b\u202e", `\u009b\u202e`
	hidden := w.file("../elsewhere/"+raw, "text")
	flags := named(name, w.profile(writesWorkspace+"trace: true"), []string{"--label", "note=" + raw})
	agent := w.start(w.command(flags, "-c", `cat "$0" 2>/dev/null; echo tried; read go`, hidden)).expect("tried")
	w.eventually("the refused file", func() bool {
		return slices.ContainsFunc(w.denials(name), func(d listedDenial) bool { return d.Target == hidden })
	})
	contains(t, w.carrel("denials", name, "--json").stdout, escaped)
	contains(t, w.carrel("ps", "--json").stdout, escaped)
	contains(t, w.carrel("exec", name, "--json", "printf", raw).stdout, `"stdout":"`+escaped+`"`)
	agent.end()
}

func TestPsShowsWhatAnAgentUses(t *testing.T) {
	w, name := newWorld(t), newName()
	w.needs(ownNetwork)
	const size = 1 << 20
	port := w.greeter(strings.Repeat("x", size))
	script := fmt.Sprintf(`
import socket, sys, time
s = socket.create_connection(("ok.test", %s))
while s.recv(1 << 16): pass
s.close()
kept = b"x" * (32 << 20)
while time.process_time() < 0.1: pass
try: socket.gethostbyname_ex("no.test")
except OSError: print("ready", flush=True)
sys.stdin.readline()`, port)
	flags := named(name, w.allowing(port))
	w.start(w.command(flags, "-c", `python3 -c "$0"; true`, script)).expect("ready")
	type figures struct {
		Name, Running     string
		Profile           []string
		Denied, Processes int
		CPU               int `json:"cpu_ms"`
		Memory            int `json:"memory_bytes"`
		Received          int `json:"received_bytes"`
	}
	var all []figures
	check(t, json.Unmarshal([]byte(w.carrel("ps", "--json").succeeds().stdout), &all))
	got := all[slices.IndexFunc(all, func(f figures) bool { return f.Name == name })]
	if !slices.Equal(got.Profile, flags[1:2]) || got.Running != "python3" || got.Processes != 2 ||
		got.Denied == 0 || got.CPU < 50 ||
		got.Memory < 32<<20 || got.Memory > 100<<20 || got.Received < size || got.Received > size+10 {
		t.Errorf("ps gave %+v", got)
	}
	contains(t, w.carrel("ps").succeeds().stdout, "sh > python3", "1.0M")
}
