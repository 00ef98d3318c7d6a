package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// limited is a world whose runs have limits and a log.
type limited struct {
	*world
	// uncgrouped hides the cgroups from carrel, as a container does.
	uncgrouped bool
	log        string
}

// eachWay runs a test with whatever this user has, and for root without cgroups too.
func eachWay(t *testing.T, test func(*limited)) {
	t.Helper()
	t.Parallel()
	t.Run("as the host is", func(t *testing.T) { test(&limited{world: newWorld(t)}) })
	if os.Getuid() == 0 && stage == stageIsolated {
		t.Run("without cgroups", func(t *testing.T) { test(&limited{world: newWorld(t), uncgrouped: true}) })
	}
}

func (l *limited) wrap(cmd *exec.Cmd) *exec.Cmd {
	if l.uncgrouped {
		cmd.Path, cmd.Args = probe(), append([]string{probe(), "uncgrouped"}, cmd.Args...)
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNS}
	}
	return cmd
}

func (l *limited) command(limits string, args ...string) *exec.Cmd {
	return l.commandWith("extends: [default]\nlimits: {"+limits+"}", args...)
}

func (l *limited) commandWith(profile string, args ...string) *exec.Cmd {
	flags := l.profile("%s", profile)
	l.log = flags[1] + ".jsonl"
	return l.wrap(l.world.command(append(flags, "--log", l.log), args...))
}

// with runs a command under a whole profile.
func (l *limited) with(profile string, args ...string) result {
	l.Helper()
	return l.finish(l.commandWith(profile, args...))
}

func (l *limited) under(limits string, args ...string) result {
	l.Helper()
	return l.finish(l.command(limits, args...))
}

// mechanism is what held a limit in the last run.
func (l *limited) mechanism(key string) string {
	l.Helper()
	_, rest, _ := strings.Cut(l.records(l.contents(l.log))[0].Rule, " "+key+" by ")
	mechanism, _, _ := strings.Cut(rest, ",")
	return mechanism
}

// logEnds checks the last run's records after its start.
func (l *limited) logEnds(want ...string) {
	l.Helper()
	if got := outline(l.records(l.contents(l.log)))[1:]; !slices.Equal(got, want) {
		l.Errorf("the log ends with %q, want %q", got, want)
	}
}

func (l *limited) endedBy(key string, status int, r result) {
	l.Helper()
	if r.says("carrel: the command was killed: ", "limits."+key).state.ExitCode() != status {
		l.Errorf("got %v, want status %d; stdout: %s", r.state, status, r.stdout)
	}
	l.logEnds("limit deny "+key, fmt.Sprint("exit ", key, " ", status))
}

func TestLimitOnTime(t *testing.T) {
	l := &limited{world: newWorld(t)}
	l.under("time: 1h", "sh", "-c", "exit 3").want(3, "").saysNothing()
	l.logEnds("exit exit 3")
	l.endedBy("time", 124, l.under("time: 200ms", "sh", "-c", "trap '' TERM; setsid sleep 600 & sleep 600"))
	if left := processesIn(l.workspace); left > 0 {
		t.Errorf("%d processes are left", left)
	}
	// carrel would stop with it, and so would the clock.
	l.endedBy("time", 124, l.under("time: 200ms", "sh", "-c", "sleep 600 & kill -STOP $$"))
}

func TestLimitOnMemory(t *testing.T) {
	eachWay(t, func(l *limited) {
		stores := []string{"heap", "shared", "memfd"}
		if mounts.present() {
			stores = append(stores, "file", "segments")
		}
		for _, store := range stores {
			l.endedBy("memory", 137, l.under("memory: 32MiB", probe(), "keep "+store+" 48", "linger 1m"))
		}
		// Go reserves far more than this, and a file that is also mapped counts once.
		l.under("memory: 80MiB", probe(), "keep mapped 48", "linger 300ms").want(0, "ok\nok\n").saysNothing()
		l.logEnds("exit exit 0")
	})
}

func TestLimitOnMemoryIsForTheWholeTree(t *testing.T) {
	eachWay(t, func(l *limited) {
		const orphans = `for i in 1 2 3; do (setsid "$0" 'keep heap 16' 'linger 1m' &); done | { read a; read b; ` +
			`read c; echo all; sleep $1; }`
		l.endedBy("memory", 137, l.under("memory: 40MiB", "sh", "-c", orphans, probe(), "600"))
		l.under("memory: 128MiB", "sh", "-c", orphans, probe(), "0.3").want(0, "all\n")
		// Forks share their parent's pages, which count once.
		const forks = `big=$(head -c 4000000 /dev/zero | tr '\0' x); for i in $(seq 20); do (sleep 0.5; :) & done; wait`
		l.under("memory: 48MiB", program(l.T, "dash"), "-c", forks).want(0, "").saysNothing()
	})
}

func TestLimitOnProcesses(t *testing.T) {
	eachWay(t, func(l *limited) {
		const script = `i=0; while [ $i -lt 40 ]; do sleep 600 & i=$((i+1)); echo $i; done; exec sleep $0`
		dash := program(l.T, "dash")
		l.under("processes: 50", dash, "-c", script, "0.2").succeeds().saysNothing()
		r := l.under("processes: 20", dash, "-c", script, "600")
		if l.mechanism("processes") == "watch" {
			l.endedBy("processes", 137, r)
			return
		}
		// init counts for a moment, and under bubblewrap it has threads.
		slack := map[bool]int{false: 1, true: 10}[backend == "bwrap"]
		if started := strings.Count(r.says("Cannot fork").stdout, "\n"); started < 20-slack || started > 19+slack {
			l.Errorf("%d processes started beside the shell", started)
		}
		if l.mechanism("processes") != "rlimit" {
			l.logEnds("limit deny processes", "exit exit 2")
		}
	})
}

func TestLimitOnCPUs(t *testing.T) {
	eachWay(t, func(l *limited) {
		r := l.under("cpus: 0.2", probe(), "spin 300")
		if l.diagnosis()["cpus"] == "" {
			r.want(125, "").says("limits.cpus: 0.2 cannot be enforced here: it takes a cgroup", "remove the key")
			return
		}
		// A lower bound, which a slow host only helps.
		r.want(0, "ok\n")
		if l.records(l.contents(l.log))[1].Usage["wall_ms"] < 1000 {
			l.Errorf("300 ms of work was not slowed to a fifth: %s", l.contents(l.log))
		}
	})
}

func TestLimitOnPrivateFolders(t *testing.T) {
	l := &limited{world: newWorld(t)}
	for _, store := range []string{"file", "deleted"} {
		l.under("tmp: 8MiB", probe(), "keep "+store+" 4", "linger 200ms").want(0, "ok\nok\n").saysNothing()
		if mounts.present() {
			l.under("tmp: 2MiB", probe(), "keep "+store+" 4").want(0, "ENOSPC\n")
		} else {
			l.endedBy("tmp", 137, l.under("tmp: 2MiB", probe(), "keep "+store+" 4", "linger 1m"))
		}
	}
	for _, script := range []string{
		`head -c 4M /dev/zero >~/.big`, `cd ${TMPDIR:-/tmp} && seq 5000 | while read i; do true >$i || exit 1; done`,
	} {
		l.under("tmp: 64MiB", "sh", "-c", script).want(0, "")
		if r := l.under("tmp: 1MiB", "sh", "-c", script); mounts.present() {
			r.want(1, "").says("No space left on device")
		} else {
			l.endedBy("tmp", 137, r)
		}
	}
}

func TestLimitOnFileSize(t *testing.T) {
	l := &limited{world: newWorld(t)}
	l.under("file_size: 1MiB", "sh", "-c", "head -c 1M /dev/zero >big").want(0, "").saysNothing()
	l.under("file_size: 1MiB", "sh", "-c", "ulimit -f unlimited; head -c 2M /dev/zero >big; exit").
		want(128+int(syscall.SIGXFSZ), "").says("limits.file_size: 1MiB")
	l.logEnds("limit deny file_size", "exit exit 153")
	l.under("file_size: 1MiB", probe(), "grow big 1048577", "grow big 1048576").want(0, "EFBIG\nok\n")
	if size := len(l.contents("big")); size != 1<<20 {
		t.Errorf("the file has %d bytes", size)
	}
}

func TestLimitsThatMakeNoSenseAreRefused(t *testing.T) {
	w := newWorld(t)
	for _, limit := range []string{
		"memory: 512", "memory: lots", `memory: ""`, "processes: 0", "cpus: -1", "time: 30", "tmp: 1XB", "file_size: 0",
	} {
		key, _, _ := strings.Cut(limit, ":")
		w.refuses(w.profile("extends: [default]\nlimits: {%s}", limit), "agent.yaml:2: limits."+key)
	}
	if _, err := os.Stat("/sys/fs/cgroup"); err == nil {
		w.refuses(append(w.profile("extends: [default]\nlimits: {memory: 1GiB}"), "--write", "/sys/fs/cgroup"),
			"the command could lift this")
	}
}

// diagnosis returns the mechanism that doctor names for each key, on the backend under test.
func (l *limited) diagnosis() map[string]string {
	l.Helper()
	var d struct {
		Backends []struct {
			Name   string
			Weak   bool
			Limits []struct{ Key, Mechanism, Detail string }
		}
	}
	check(l, json.Unmarshal([]byte(l.finish(l.wrap(l.host(carrel(), "doctor", "--json"))).succeeds().stdout), &d))
	mechanisms := map[string]string{}
	for _, b := range d.Backends {
		for _, limit := range b.Limits {
			if name, weak := strings.CutSuffix(backend, "-weak"); b.Name == name &&
				b.Weak == (weak || name == "landlock") && limit.Detail != "" {
				mechanisms[limit.Key] = limit.Mechanism
			}
		}
	}
	return mechanisms
}

func TestLimitsAreHeldAsDoctorSays(t *testing.T) {
	eachWay(t, func(l *limited) {
		l.under("memory: 1GiB, processes: 100, time: 1h, tmp: 1GiB, file_size: 1GiB", "true").want(0, "")
		said := l.diagnosis()
		for _, key := range []string{"memory", "processes", "time", "tmp", "file_size"} {
			if held := l.mechanism(key); held == "" || held != said[key] {
				l.Errorf("%s is held by %q, and doctor says %q", key, held, said[key])
			}
		}
		l.Logf("uid %d: %v", os.Getuid(), said)
		// scripts/in-qemu knows what its system offers.
		if want := os.Getenv("CARREL_E2E_CGROUP_" + strconv.Itoa(os.Getuid())); want != "" && !l.uncgrouped &&
			said["memory"] != want {
			l.Errorf("memory is held by %q, want %q", said["memory"], want)
		}
	})
}
