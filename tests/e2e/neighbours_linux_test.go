package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// spareUser has a uid that nothing else on the machine has, so that using up its allowances harms no one.
type spareUser struct {
	*world
	uid int
}

func newSpareUser(t *testing.T) spareUser {
	t.Helper()
	if os.Getuid() != 0 {
		lacks(t, "a spare uid, which only root has")
	}
	return spareUser{newWorld(t), 1_000_000 + rand.IntN(1_000_000)}
}

// withUlimit makes a command run under the options of ulimit.
func (w *world) withUlimit(ulimit string, cmd *exec.Cmd) *exec.Cmd {
	cmd.Path = program(w.T, "bash")
	cmd.Args = append([]string{"bash", "-c", "ulimit " + ulimit + ` && exec "$@"`, "bash"}, cmd.Args...)
	return cmd
}

// as makes a command run as this user, who gets the world's files.
func (u spareUser) as(cmd *exec.Cmd) *exec.Cmd {
	u.finish(u.host("chown", "-R", strconv.Itoa(u.uid), u.root)).succeeds()
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(u.uid), Gid: uint32(u.uid)}}
	return cmd
}

func (w *world) sysctl(name string) int {
	value, err := strconv.Atoi(strings.TrimSpace(w.contents("/proc/sys/" + name)))
	check(w, err)
	return value
}

// forkLoop forks until that fails, and then takes every place that comes free. It answers a line of input.
const forkLoop = `
import os, select, time
full = False
for attempt in range(100000):
    try:
        if os.fork() == 0:
            time.sleep(600)
    except BlockingIOError:
        if not full:
            print("full", flush=True)
        full = True
        if select.select([0], [], [], 0.005)[0] and os.read(0, 1):
            print("alive", flush=True)
`

func TestAForkLoopLeavesRoomForSupervisors(t *testing.T) {
	u := newSpareUser(t)
	const limit = "-u 150"
	port, _ := u.site(nil)
	// The shell needs no fork for a request, and so only its supervisor needs room.
	const requests = `echo up; read; for i in {1..50}; do exec {fd}<>/dev/tcp/127.0.0.1/3128; ` +
		`printf 'GET http://ok.test:%s/ HTTP/1.0\r\n\r\n' $0 >&$fd; fds+=($fd); done; ` +
		`for fd in ${fds[@]}; do read -u $fd _ status _; [ $status = 200 ] || exit 1; done`
	quiet := u.start(u.as(u.withUlimit(limit, u.command(u.allowing(port), "bash", "-c", requests, port)))).expect("up")
	noisy := u.command(nil, "bash", "-c", `ulimit -u hard; exec "$@"`, "bash", program(t, "python3"), "-c", forkLoop)
	loop := u.start(u.as(u.withUlimit(limit, noisy))).expect("full")

	// This is what a supervisor's new thread meets.
	const forks = `for i in {1..10}; do read -t 60 <&3 & done 3<&0; kill $(jobs -p); wait; echo forked`
	u.start(u.as(u.withUlimit(limit, u.host("bash", "-c", forks)))).expect("forked")
	quiet.send("\n").end().want(0, "")
	// The room must not have come from the death of the loop's own supervisor.
	loop.send("\n").expect("alive")
}

func TestAnAgentWithLimitsTakesOnlyItsShare(t *testing.T) {
	u := newSpareUser(t)
	limited := u.profile("extends: [default]\nlimits: {memory: 1GiB}")
	allowances := map[string]int{"signals": 40}
	// Only a user namespace can bound these, and only where /proc/sys is writable.
	if mounts.present() && unix.Access("/proc/sys/user/max_inotify_instances", unix.W_OK) == nil {
		allowances["inotify"] = u.sysctl("fs/inotify/max_user_instances")
	}
	for kind, all := range allowances {
		start := func(flags []string, most int) *running {
			hoard := fmt.Sprint("hoard ", kind, " ", most)
			return u.start(u.as(u.withUlimit("-i 40", u.command(flags, probe(), hoard, "wait"))))
		}
		greedy := start(limited, all)
		taken, _ := strconv.Atoi(greedy.line())
		// A signal that is on its way takes a place too.
		if taken > all/4 || taken < all/8 {
			t.Errorf("%s: it took %d of %d", kind, taken, all)
		}
		// The neighbour has no limits, and so is also the control.
		more := min(all/2, 64)
		start(nil, more).expect(strconv.Itoa(more), "waiting").end()
		greedy.end()
	}
}

func TestANestedAgentTakesOnlyItsShareOfNamespaces(t *testing.T) {
	u := newSpareUser(t)
	u.needs(mounts)
	u.needsIsolation()
	hoard := func(limits string) int {
		cmd := u.command(u.profile("extends: [default]\nnested: true\n%s", limits), probe(), "hoard namespaces 30")
		// A user namespace of the test's own makes the allowance small.
		cmd.Path = program(t, "unshare")
		cmd.Args = append([]string{"unshare", "-Ur", "sh", "-c",
			`echo 40 >/proc/sys/user/max_user_namespaces && exec "$@"`, "sh"}, cmd.Args...)
		taken, err := strconv.Atoi(strings.TrimSpace(u.finish(u.as(cmd)).succeeds().stdout))
		check(t, err)
		return taken
	}
	if limited, free := hoard("limits: {time: 1h}"), hoard(""); limited != 10 || free != 30 {
		t.Errorf("it made %d namespaces with limits, and %d without", limited, free)
	}
}

// Terminals are counted for the whole machine, so this reads the bound and does not reach it.
func TestAnAgentWithLimitsHasAShareOfTheTerminals(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	const script = `exec 3<>/dev/ptmx && grep ' /dev/pts ' /proc/self/mounts | tail -1 | grep -o 'max=[0-9]*'`
	share := (w.sysctl("kernel/pty/max") - w.sysctl("kernel/pty/reserve")) / 4
	w.run(w.profile("extends: [default]\nlimits: {time: 1h}"), "-c", script).want(0, fmt.Sprintf("max=%d\n", share))
	w.run(nil, "-c", script).want(1, "").saysNothing()
}

func TestAbandonedConnectionsMakeRoomForNewOnes(t *testing.T) {
	w := newWorld(t)
	listener, silent := w.listen()
	ended := make(chan net.Conn, 2000)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			w.Cleanup(func() { conn.Close() })
			go func() {
				_, _ = io.Copy(io.Discard, conn)
				ended <- conn
			}()
		}
	}()
	port, _ := w.site(nil)
	flood, fetch := "flood connect ok.test:"+silent+" 1100", "fetch connect ok.test:"+port
	agent := w.startProbe(w.allowing(silent, port), flood, "hangup", "wait", fetch, flood)
	agent.expect("1024", "ok", "waiting")
	for range 1024 {
		<-ended
	}
	agent.proceed().expect("hello ok.test")
	// The connection of the fetch may not have ended yet.
	if again, _ := strconv.Atoi(agent.line()); again < 1023 || again > 1024 {
		t.Errorf("%d new connections were opened", again)
	}
}

func TestSandboxesOfOneProcessShareItsDescriptors(t *testing.T) {
	w := newWorld(t)
	port, _ := w.site(nil)
	const limit = 2048
	server := &rpcClient{running: w.start(w.withUlimit(fmt.Sprint("-n ", limit), w.host(carrel(), "serve")))}
	profile := w.profile("filesystem: {write: [.], read: [%s]}\n"+
		"network: {allow: ['*.many.test', 'ok.test:%s'], hosts: {ok.test: 127.0.0.1}}", probe(), port)[1:]
	run := func(args ...string) string {
		box := server.startSandbox(object{"profile": profile, "cwd": w.workspace})
		var outcome execOutcome
		server.call("process.run", object{"sandbox": box, "args": args}, &outcome)
		return outcome.Stdout
	}
	// Each takes all that it can get, and holds it in the background.
	const greedy = `"$0" 'hoard names 200' "flood connect ok.test:$1 1100" 'linger 5m' | { read a; read b; echo $a $b; }`
	var got []string
	for range 3 {
		got = append(got, run("bash", "-c", "head -1 < <("+greedy+")", probe(), port))
	}
	if want := []string{"200 512\n", "200 170\n", "200 57\n"}; !slices.Equal(got, want) {
		t.Errorf("the sandboxes got %q, want %q", got, want)
	}
	descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", server.Process.Pid))
	if check(t, err); len(descriptors) > limit*7/8 {
		t.Errorf("the server has %d descriptors", len(descriptors))
	}
	if said := run(probe(), "fetch direct ok.test:"+port); said != "hello ok.test\n" {
		t.Errorf("a fourth sandbox got %q", said)
	}
}

func TestThousandsOfAddressRules(t *testing.T) {
	w := newWorld(t)
	w.needsIsolation()
	var rules []string
	for i := range 10_000 {
		rules = append(rules, fmt.Sprintf("10.9.%d.%d", i/256, i%256))
	}
	port := w.greeter("reached")
	flags := w.profile(writesWorkspace+"network: {allow: [%s, '%s:%s']}", strings.Join(rules, ","), privateAddress, port)
	attempts := steps{
		"dial tcp " + privateAddress + ":" + port, "reached", "dial tcp " + publicAddress + ":" + port, "ENETUNREACH",
	}
	// A listener for each would take 30,000 descriptors.
	w.finish(w.withUlimit("-n 1024", w.command(flags, append([]string{probe()}, attempts.verbs()...)...))).gives(attempts)
}

func TestThousandsOfMatches(t *testing.T) {
	w := newWorld(t)
	w.needs(denialsInGrants)
	for i := range 3100 {
		w.file(fmt.Sprintf("data/%d.csv", i), "secret")
	}
	w.file("data/notes", "open")
	attempts := steps{
		"read data/3099.csv", denied, "read data/notes", "open", "write new", "ok", "rename data moved", "EBUSY",
		"write /usr/new", readOnly, "read " + w.file("../unlisted", "x"), absent, "open /dev/ptmx ioctl", "ok",
		"read /proc/1/root" + w.path("../unlisted"), "EACCES", "read /.." + w.path("../unlisted"), absent,
	}
	for _, more := range []string{"", "nested: true\nlimits: {tmp: 1MiB}"} {
		w.probes(w.profile("filesystem: {write: [.], deny_read: ['data/*.csv']}\n%s", more), attempts)
	}
}

func (w *world) suspend(r *running) {
	check(w, r.Process.Signal(syscall.SIGSTOP))
	w.eventually("the supervisor stop", func() bool {
		return strings.Contains(w.contents(fmt.Sprintf("/proc/%d/status", r.Process.Pid)), "State:\tT")
	})
}

func TestAStoppedSupervisorIsStopped(t *testing.T) {
	w, name := newWorld(t), newName()
	agent := w.start(w.command(named(name), "-c", `trap 'exit 7' TERM; echo up; while :; do sleep 0.05; done`))
	w.suspend(agent.expect("up"))
	w.carrel("stop", name, "--grace", "3m").want(0, "")
	agent.end().want(7, "")
}

func TestAnInterruptedGrantIsNotApplied(t *testing.T) {
	w, name := newWorld(t), newName()
	agent := w.startSteps(named(name), nil)
	socket := fmt.Sprintf("@carrel/%d/%s-%s", os.Getuid(), w.agents(name)[0].Run, name)
	w.suspend(agent)
	// The request is the one that `carrel grant` sends. Sent from here, it is known to have arrived.
	ask := func(host string) net.Conn {
		conn, err := net.Dial("unix", socket)
		check(t, err)
		check(t, json.NewEncoder(conn).Encode(map[string]any{
			"Verb": "grant", "Expires": time.Now().Add(patience), "Grant": map[string]any{"Allow": []string{host}},
		}))
		return conn
	}
	interrupted := ask("interrupted.test")
	// Unlike Close, this takes effect even if a fork of the suite has a copy of the socket.
	raw, _ := interrupted.(*net.UnixConn)
	check(t, raw.CloseRead())
	check(t, raw.CloseWrite())
	defer raw.Close()
	patient := ask("patient.test")
	defer patient.Close()
	check(t, agent.Process.Signal(syscall.SIGCONT))
	_, err := io.ReadAll(patient)
	check(t, err)
	if allowed := w.agents(name)[0].Allow; !slices.Equal(allowed, []string{"patient.test"}) {
		t.Errorf("the agent may reach %q", allowed)
	}
}

func TestUsageCountsWhatWasKilled(t *testing.T) {
	l, name := &limited{world: newWorld(t)}, newName()
	isTrue := func(when string) {
		records := l.records(l.contents(l.log))
		usage := records[len(records)-1].Usage
		if usage["user_ms"]+usage["system_ms"] < 90 || usage["max_rss_bytes"] < 48<<20 {
			t.Errorf("%s, the usage is %v", when, usage)
		}
	}
	work := []string{probe(), "spin 100", "keep heap 48", "linger 10m"}
	l.under("time: 1h", append([]string{"bash", "-c", `head -2 < <(exec "$@")`, "bash"}, work...)...).want(0, "ok\nok\n")
	isTrue("with a process left in the background")

	l.under("memory: 64MiB", probe(), "spin 100", "keep heap 128", "linger 10m").says("limits.memory")
	isTrue("after a limit")

	l.log = l.path("../stopped.jsonl")
	deaf := append([]string{"sh", "-c", `trap '' TERM; "$@"; exit`, "sh"}, work...)
	agent := l.start(l.world.command(named(name, []string{"--log", l.log}), deaf...)).expect("ok", "ok")
	l.carrel("stop", name, "--grace", "1ms").want(0, "")
	agent.end()
	isTrue("after a stop")
}

// churn has 40 MB of live data, and makes 600 MB of garbage.
const churn = `public class Churn { public static void main(String[] args) {
  byte[][] live = new byte[400][];
  for (int i = 0; i < 6000; i++) live[i % 400] = new byte[100000];
  System.out.println(Runtime.getRuntime().maxMemory() <= 128 << 20);
} }`

func TestRuntimesSeeTheLimits(t *testing.T) {
	l := &limited{world: newWorld(t)}
	l.under("memory: 256MiB", program(t, "java"), l.file("Churn.java", churn)).want(0, "true\n")
	const heap = `console.log(require("v8").getHeapStatistics().heap_size_limit <= 2 ** 29)`
	l.under("memory: 512MiB", program(t, "node"), "-e", heap).want(0, "true\n")
	l.under("memory: 256MiB", "sh", "-c", "echo $GOMEMLIMIT").want(0, "201326592\n")
	if mounts.present() {
		l.under("memory: 256MiB", "cat", "/sys/fs/cgroup/memory.max").want(0, "268435456\n")
	}
	// Without mounts, Java is also told where the private folders are, by options that start with -D.
	const javaLimits = `$(echo "$JAVA_TOOL_OPTIONS" | grep -o -- '-X[^ ]*')`
	l.under("time: 1h", "sh", "-c", "echo $GOMEMLIMIT$NODE_OPTIONS"+javaLimits).want(0, "\n")

	own := l.profile("extends: [default]\nlimits: {memory: 256MiB}\n" +
		"env: {set: {GOMEMLIMIT: 1MiB, NODE_OPTIONS: --no-warnings}, deny: [JAVA_TOOL_OPTIONS]}")
	l.run(own, "-c", "echo $GOMEMLIMIT $NODE_OPTIONS "+javaLimits).
		want(0, "1MiB --max-old-space-size=192 --no-warnings\n")

	if runtime.NumCPU() > 1 && l.diagnosis()["cpus"] != "" {
		l.under("cpus: 0.9", "sh", "-c", "nproc; echo $GOMAXPROCS "+javaLimits).want(0, "1\n1 -XX:ActiveProcessorCount=1\n")
		if mounts.present() {
			l.under("cpus: 0.9", "cat", "/sys/fs/cgroup/cpu.max").want(0, "90000 100000\n")
		}
	}
}
