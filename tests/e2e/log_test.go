package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"
)

// record is spelled out again here, because its keys are a promise.
type record struct {
	Time                                            time.Time
	Agent, Run, Kind, Target, Verdict, Rule, Reason string
	Count                                           int
	Status                                          *int
	Usage                                           map[string]int
}

func (w *world) records(text string) (records []record) {
	w.Helper()
	for line := range strings.Lines(text) {
		var r record
		check(w, json.Unmarshal([]byte(line), &r))
		if r.Time.IsZero() || r.Agent == "" || r.Run == "" || r.Verdict == "" {
			w.Errorf("incomplete record: %s", line)
		}
		records = append(records, r)
	}
	return records
}

func outline(records []record) (lines []string) {
	for _, r := range records {
		line := r.Kind + " " + r.Verdict + " " + r.Target
		if r.Status != nil {
			line = fmt.Sprint(r.Kind, " ", r.Reason, " ", *r.Status)
		}
		lines = append(lines, line)
	}
	return lines
}

func (w *world) logHolds(text string, want ...string) {
	w.Helper()
	if got := outline(w.records(text)); !slices.Equal(got, want) {
		w.Errorf("the log holds %q, want %q", got, want)
	}
}

func TestDecisionsAreLoggedAsTheyHappen(t *testing.T) {
	w := newWorld(t)
	port, _ := w.site(nil)
	log := w.path("../logs/new/agents.jsonl")
	agent := w.startProbe(append(w.allowing(port), "--log", log), "fetch proxy ok.test:"+port, "fetch socks other.test:80", "wait")
	agent.expect("hello ok.test", "socks 2", "waiting")
	during := []string{"start allow " + probe(), "connect allow ok.test:" + port, "connect deny other.test:80"}
	w.logHolds(w.contents(log), during...)
	agent.proceed().end().want(0, "").saysNothing()
	w.logHolds(w.contents(log), append(during, "exit exit 0")...)
	records := w.records(w.contents(log))
	if records[1].Rule != "--allow: ok.test:"+port || records[1].Agent != "agent" || records[3].Usage["max_rss_bytes"] == 0 {
		t.Errorf("wrong details: %+v", records)
	}
}

func TestTheExitRecordGivesTheReason(t *testing.T) {
	w := newWorld(t)
	for script, want := range map[string][]string{
		"inside --log /dev/fd/7 -c 'exit 3'":          {"start allow /bin/sh", "exit exit 3"},
		"inside --log /dev/fd/7 -c 'kill $$'":         {"start allow /bin/sh", "exit signal 143"},
		"inside --log /dev/fd/7 -c 'echo forged >&7'": {"start allow /bin/sh", "exit exit 2"},
		"inside --log /dev/fd/7 --keep-fd 7 true":     {"exit refused 125"},
		"inside --log /dev/fd/7 true 7>&1;:":          {"exit refused 125"},
		"inside --log /dev/fd/7 -p none.yaml true":    {"exit refused 125"},
		"inside --log /dev/fd/7 --read /none true":    {"exit refused 125"},
		"inside --log /dev/fd/7 none":                 {"exit refused 127"},
	} {
		w.logHolds(w.finish(w.shell(nil, script+" 7>&1 >/dev/null")).stdout, want...)
	}
}

func TestAnUnwritableLogStopsTheRun(t *testing.T) {
	w := newWorld(t)
	w.refuses([]string{"--log", w.file("../plain", "") + "/log"}, "cannot open the log")
	w.refuses([]string{"--log", "/dev/fd/99"}, "not open for writing")
	w.finish(w.host("mkfifo", "planted")).succeeds()
	w.refuses([]string{"--log", "planted"}, "FIFO that no one reads")
	// The reader goes away after the first record.
	script := `mkfifo gone; inside --log /dev/fd/7 -c "cat gone; $probe 'fetch proxy a.test:80' >/dev/null; sleep 600" 7> >(head -1 >/dev/null; exec <&-; : > gone)`
	w.finish(w.shell(nil, script)).want(125, "").says("cannot write the log")
}

func TestAFloodCannotFillTheLogOrDrownARecord(t *testing.T) {
	w := newWorld(t)
	port, _ := w.site(nil)
	log := w.path("../log")
	var verbs []string
	for i := range 1500 {
		verbs = append(verbs, "fetch socks same.test:80", fmt.Sprintf("fetch socks n%d.test:80", i))
	}
	flags := slices.Concat(w.allowing(port), w.profile("network: {deny: [alarm.test]}"), []string{"--log", log})
	w.run(flags, slices.Concat([]string{probe()}, verbs, []string{"fetch socks alarm.test:80", "fetch socks ok.test:" + port})...).succeeds()
	records, denials := w.records(w.contents(log)), 0
	for _, r := range records {
		if r.Verdict == "deny" {
			denials += max(r.Count, 1)
		}
	}
	if len(records) > 1050 || denials != 3001 {
		t.Errorf("%d lines count %d denials", len(records), denials)
	}
	contains(t, strings.Join(outline(records), "\n"), "connect deny alarm.test:80", "connect allow ok.test:"+port)
}

func TestManySandboxesShareALog(t *testing.T) {
	w := newWorld(t)
	log := w.path("../log")
	var agents []*running
	var verbs []string
	for i := range 50 {
		verbs = append(verbs, fmt.Sprintf("fetch socks n%d.test:80", i))
	}
	for range 8 {
		agents = append(agents, w.startProbe([]string{"--log", log}, verbs...))
	}
	for _, agent := range agents {
		agent.end().succeeds()
	}
	perRun := map[string]int{}
	for _, r := range w.records(w.contents(log)) {
		perRun[r.Run]++
	}
	if counts := slices.Collect(maps.Values(perRun)); !slices.Equal(counts, slices.Repeat([]int{52}, 8)) {
		t.Errorf("records by run: %v", perRun)
	}
}

func TestTheHintFollowsAFailure(t *testing.T) {
	w := newWorld(t)
	const attempt = " 'fetch connect other.test:443' >/dev/null; "
	w.run(nil, "-c", probe()+attempt+"exit 1").want(1, "").says(`carrel: blocked connect other.test:443`, `add "other.test:443" to network.allow`)
	w.run(nil, "-c", probe()+attempt+"exit 0").want(0, "").saysNothing()
	w.run(nil, "--quiet", "-c", probe()+attempt+"exit 1").want(1, "").saysNothing()
}

func TestCarrelLog(t *testing.T) {
	w := newWorld(t)
	log := w.file("../log", `{"time":"2020-01-02T03:04:05Z","agent":"old","run":"1","kind":"dns","target":"old.test\u001b[2J","verdict":"deny","rule":"","count":9}`+"\nhalf a li\n")
	w.env = append(w.env, "TZ=UTC")
	w.run([]string{"--log", log, "--name", "alice"}, probe(), "fetch socks \x1bc\n.test:80").succeeds()
	show := func(args ...string) []string {
		shown := w.carrel(append([]string{"log"}, args...)...).succeeds().says("skipped 1 lines", "line 2").stdout
		if strings.Contains(shown, "\x1b") {
			t.Errorf("an escape got through: %q", shown)
		}
		return slices.Collect(strings.Lines(shown))
	}
	contains(t, show(log)[0], `2020-01-02 03:04:05  old  DENY   dns      "old.test\x1b[2J"  x9`)
	for want, args := range map[int][]string{
		4: {log}, 3: {log, "--name", "alice"}, 2: {"--denied", log}, 1: {log, "--since", "12h", "--denied"}, 0: {log, "--since=7d", "--name=old"},
	} {
		if got := show(args...); len(got) != want {
			t.Errorf("%q shows %q", args, got)
		}
	}
}
