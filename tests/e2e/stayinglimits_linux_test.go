package e2e

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// limitedSandbox is a sandbox from `carrel start` that has limits and a log.
type limitedSandbox struct {
	*limited
	id string
}

func (l *limited) startUnder(limits string) limitedSandbox {
	l.Helper()
	flags := l.profile("extends: [default]\nlimits: {%s}", limits)
	l.log = flags[1] + ".jsonl"
	args := slices.Concat([]string{"start", "--read", probe(), "--log", l.log}, backendFlags, flags)
	id := strings.TrimSpace(l.finish(l.wrap(l.host(carrel(), args...))).succeeds().stdout)
	l.Cleanup(func() { _ = exec.Command(carrel(), "stop", id).Run() })
	return limitedSandbox{l, id}
}

// script is a call in which $0 is the probe.
func (s limitedSandbox) script(text string, flags ...string) *exec.Cmd {
	shell := []string{s.id, "--", program(s.T, "dash"), "-c", text, probe()}
	return s.host(carrel(), slices.Concat([]string{"exec"}, flags, shell)...)
}

// ends runs a script, checks its status and reason, and returns its output.
func (s limitedSandbox) ends(text string, status int, reason string) string {
	s.Helper()
	var call struct {
		Status                 int
		Reason, Stdout, Stderr string
	}
	check(s, json.Unmarshal([]byte(s.finish(s.script(text, "--json")).stdout), &call))
	if call.Status != status || call.Reason != reason {
		s.Errorf("%s: got %+v, want status %d and reason %s", text, call, status, reason)
	}
	return call.Stdout + call.Stderr
}

// keeping starts a call that fills so many MiB, and then waits.
func (s limitedSandbox) keeping(mebibytes int) *running {
	s.Helper()
	return s.start(s.script(fmt.Sprintf(`exec "$0" 'keep heap %d' wait`, mebibytes))).expect("ok", "waiting")
}

// killsLogged stops the sandbox, since only then has the log counted all repeats.
func (s limitedSandbox) killsLogged(key string, want int) {
	s.Helper()
	s.carrel("stop", s.id).succeeds()
	s.eventually("the exit record", func() bool { return strings.Contains(s.contents(s.log), `"kind":"exit"`) })
	got := 0
	for _, record := range s.records(s.contents(s.log)) {
		if record.Kind == "limit" && record.Target == key {
			got += max(1, record.Count)
		}
	}
	if got != want {
		s.Errorf("the log has %d kills for %s, want %d", got, key, want)
	}
}

func TestLimitOnMemoryKillsOneCallAgainAndAgain(t *testing.T) {
	eachWay(t, func(l *limited) {
		s := l.startUnder("memory: 64MiB")
		bystander := s.keeping(8)
		for _, store := range []string{"heap", "shared", "heap"} {
			// The shell and its sleep would outlive the probe, which is all that the kernel kills.
			s.ends(`(setsid sleep 600 &); "$0" 'keep `+store+` 96' 'linger 1m'; sleep 600`, 137, "memory")
			s.ends(`"$0" 'keep heap 24' 'linger 50ms'`, 0, "exit")
		}
		bystander.proceed().end().want(0, "")
		if mounts.present() && backend != "native-weak" {
			s.ends(`! grep -qx sleep /proc/[0-9]*/comm`, 0, "exit")
		}
		s.killsLogged("memory", 3)
	})
}

func TestLimitOnMemoryKillsTheCallThatUsesMost(t *testing.T) {
	eachWay(t, func(l *limited) {
		s := l.startUnder("memory: 128MiB")

		// It is not the one that goes over the limit.
		largest := s.keeping(96)
		s.ends(`"$0" 'keep heap 40' 'linger 600ms'`, 0, "exit")
		largest.end().want(137, "")

		// Nor is it the one with the largest process.
		bystander := s.keeping(32)
		s.ends(`for i in $(seq 12); do "$0" 'keep heap 12' 'linger 1m' & sleep 0.1; done; wait`, 137, "memory")
		bystander.proceed().end().want(0, "")
		s.killsLogged("memory", 2)
	})
}

func TestLimitOnMemoryReachesWhatACallHasLeftRunning(t *testing.T) {
	eachWay(t, func(l *limited) {
		s := l.startUnder("memory: 64MiB")
		s.ends(`(until [ -e go ]; do sleep 0.02; done; exec "$0" 'keep heap 96' 'linger 1m') &`, 0, "exit")
		l.file("go", "")
		l.eventually("the kill", func() bool { return strings.Contains(l.contents(l.log), `"kind":"limit"`) })
		s.ends("true", 0, "exit")
		s.killsLogged("memory", 1)
	})
}

func TestLimitOnMemoryLeavesRoomToRemoveFiles(t *testing.T) {
	eachWay(t, func(l *limited) {
		l.needs(mounts)
		s := l.startUnder("memory: 64MiB")
		contains(l, s.ends("head -c 96M /dev/zero >/tmp/big", 1, "exit"), "No space left on device")
		s.ends("rm /tmp/big && head -c 40M /dev/zero >/tmp/big", 0, "exit")
	})
}

func TestLimitOnProcessesIsSharedByAllCalls(t *testing.T) {
	eachWay(t, func(l *limited) {
		s := l.startUnder("processes: 40")
		const forks = `i=0; while [ $i -lt %d ]; do sleep 600 & i=$((i+1)); done; echo forked; %s`
		s.ends(fmt.Sprintf(forks, 30, `trap '' TERM; kill 0; wait`), 0, "exit")

		bystander := s.start(s.script(fmt.Sprintf(forks, 15, `read line; echo $line`))).expect("forked")
		if l.mechanism("processes") == "watch" {
			s.ends(fmt.Sprintf(forks, 30, "wait"), 137, "processes")
		} else {
			contains(l, s.ends(fmt.Sprintf(forks, 30, "wait"), 2, "exit"), "Cannot fork")
		}
		s.ends("true", 0, "exit")
		bystander.send("alive\n").expect("alive")
	})
}

func TestLimitsOnFilesApplyToEachCall(t *testing.T) {
	l := &limited{world: newWorld(t)}
	s := l.startUnder("tmp: 4MiB, file_size: 16MiB")
	bystander := s.keeping(1)
	const fill = `head -c 8M /dev/zero >${TMPDIR:-/tmp}/big`
	if mounts.present() {
		contains(t, s.ends(fill, 1, "exit"), "No space left on device")
	} else {
		s.ends(fill, 137, "tmp")
	}
	s.ends("sleep 0.2; rm ${TMPDIR:-/tmp}/big", 0, "exit")
	contains(t, s.ends(`"$0" 'keep file 1'; : >big; "$0" 'grow big 16777217' 'grow big 16777216'`, 0, "exit"),
		"ok\nEFBIG\nok\n")
	bystander.proceed().end().want(0, "")
}

func TestLimitOnMemoryEndsARunWhoseLaterCommandExceedsIt(t *testing.T) {
	eachWay(t, func(l *limited) {
		agent := l.start(l.command("memory: 64MiB", probe(), "wait")).expect("waiting")
		s := limitedSandbox{l, l.records(l.contents(l.log))[0].Run}
		s.ends(`"$0" 'keep heap 16'`, 0, "exit")
		s.ends(`"$0" 'keep heap 96' 'linger 1m'`, 137, "memory")
		agent.end().want(137, "").says("limits.memory")
	})
}
