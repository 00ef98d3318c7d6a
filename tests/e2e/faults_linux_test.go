package e2e

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// With CARREL_E2E_EFFORT=500 this is a soak of 20,000 runs.
func TestCarrelKilledAtAnyMomentLeavesNothing(t *testing.T) {
	w, name := newWorld(t), newName()
	temporary := w.folder("../tmp")
	w.env = append(w.env, "TMPDIR="+temporary, "XDG_RUNTIME_DIR="+temporary)
	w.file(".envrc", "")
	flags := named(name, []string{"--allow", "ok.test", "--log", w.path("../log")})
	began := time.Now()
	w.run(flags, "true").want(0, "")
	life := time.Since(began)
	var workers sync.WaitGroup
	for worker := range uint64(2) {
		workers.Go(func() {
			random := rand.New(rand.NewPCG(worker, 1))
			for range rounds(20) {
				cmd := w.command(flags, "-c", `: > "$TMPDIR/file"; setsid sleep 600 &`)
				if err := cmd.Start(); err != nil {
					t.Error(err)
					return
				}
				killer := time.AfterFunc(time.Duration(random.Int64N(int64(2*life))), func() { _ = cmd.Process.Kill() })
				if err := cmd.Wait(); err != nil && err.Error() != "signal: killed" {
					t.Error(err)
				}
				killer.Stop()
			}
		})
	}
	workers.Wait()
	w.eventually("every process end", func() bool { return processesIn(w.workspace) == 0 })
	w.eventually("no file or socket left", func() bool {
		left, _ := filepath.Glob(temporary + "/*")
		return len(left) == 0 && !strings.Contains(w.contents("/proc/self/net/unix"), name)
	})
	if strings.Contains(w.contents("/proc/self/mountinfo"), w.root) {
		t.Error("a mount is left")
	}
	w.probesOutside(steps{"list .", ".envrc", "list ../home", ""})
	contains(t, w.carrel("log", "../log").succeeds().stdout, name)
	w.run(flags, "true").want(0, "")
}

func TestAFullDiskStopsTheRun(t *testing.T) {
	w := newWorld(t)
	full := w.folder("../full")
	const fill = "mount -t tmpfs -o size=4k,nr_inodes=3 none ../full; head -c 4096 /dev/zero > ../full/filler; "
	w.inOwnMounts([]string{"--log", full + "/log"}, fill+"inside echo it ran").want(125, "").says("cannot write the log", "no space left")
	w.inOwnMounts(w.profile(writesWorkspace+"home: %s/a/home", full), fill+"inside echo it ran").want(125, "").says(full, "no space left")
	w.inOwnMounts([]string{"--log", full + "/log"}, fill+"rm ../full/filler; inside echo it ran").want(0, "it ran\n")
}

func TestTooFewDescriptorsNeverOpenTheSandbox(t *testing.T) {
	w := newWorld(t)
	secret := w.file("../secret", "theirs")
	w.file(".envrc", "")
	outcomes := map[int]int{}
	// With fewer, Go's runtime cannot start.
	for limit := 8; outcomes[0] < 3 && limit < 200; limit += 1 + limit/40 {
		inside := w.command(nil, probe(), "read "+secret, "write .envrc").Args
		r := w.finish(w.host(program(t, "bash"), append([]string{"-c", fmt.Sprintf(`ulimit -n %d; exec "$@"`, limit), "-"}, inside...)...))
		if outcomes[r.state.ExitCode()]++; r.state.Success() {
			r.want(0, absent+"\n"+mounts.or("EROFS", "ok")+"\n")
		} else if r.want(125, "").says("carrel: ", "ulimit -n"); t.Failed() {
			t.Fatal("with a limit of", limit)
		}
	}
	if outcomes[0] == 0 || outcomes[125] == 0 {
		t.Errorf("the statuses were %v", outcomes)
	}
}

func TestRunningOutOfNamespacesIsNoReasonForAWeakerRun(t *testing.T) {
	w := newWorld(t)
	w.needs(feature{"namespaces and a writable /proc/sys", []string{"native-weak", "landlock"}})
	w.needsIsolation()
	// Each user namespace has limits of its own, so the host's are not touched.
	limited := func(kind string, limit int) result {
		script := fmt.Sprintf("echo %d > /proc/sys/user/max_%s_namespaces && inside --weak --backend auto echo it ran", limit, kind)
		return w.finish(w.host(program(t, "unshare"), "--user", "--map-root-user", "sh", "-c", w.defineInside(nil)+"\n"+script))
	}
	for _, kind := range []string{"net", "mnt", "pid"} {
		limited(kind, 0).want(125, "").says("carrel: ", "namespaces")
	}
	limited("net", 10).want(0, "it ran\n")
}

func TestADeadUpstreamIsNotGoneRound(t *testing.T) {
	w := newWorld(t)
	port, hosts := w.site(nil)
	dead := append(w.allowing(port), w.profile("network: {upstream_proxy: 'http://127.0.0.1:1'}")...)
	curl := program(t, "curl")
	contains(t, w.run(dead, curl, "-si", "http://ok.test:"+port).stdout, "502", "cannot reach the upstream proxy")
	if w.run(dead, curl, "-s", "--noproxy", "*", "http://ok.test:"+port).state.Success() {
		t.Error("a client that ignores the proxy got through")
	}
	w.saw(hosts, "")
	w.run(w.allowing(port), curl, "-s", "http://ok.test:"+port).want(0, "hello ok.test")
}

func TestInputPastALimitIsRefusedWithinBoundedMemory(t *testing.T) {
	w := newWorld(t)
	laughs := "env:\n  pass: &a0 [x, x, x, x, x, x, x, x, x]\nnetwork:\n  allow:\n"
	for i := 1; i < 30; i++ {
		laughs += fmt.Sprintf("    - &a%d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	square := "env:\n  pass: &all [" + strings.Repeat("x,", 5000) + "]\nnetwork:\n  accept:\n"
	for i := range 5000 {
		square += fmt.Sprintf("    %d: *all\n", i+1)
	}
	for i := range 20 {
		w.file(fmt.Sprintf("../chain/%d.yaml", i), fmt.Sprintf("extends: [./%d.yaml]", i+1))
	}
	for file, cause := range map[string]string{
		"/dev/zero":                                              "larger than 4 MiB",
		w.path("../chain/0.yaml"):                                "deeper than 16",
		w.file("../laughs.yaml", laughs):                         "aliases",
		w.file("../square.yaml", square):                         "aliases",
		w.file("../deep.yaml", strings.Repeat("[", 100_000)):     "depth",
		w.file("../deep.json", strings.Repeat(`{"a":`, 100_000)): "depth",
		w.file("../dense.yaml", "env: {pass: ["+strings.Repeat("x,", 2_000_000)+"]}"): "entries",
	} {
		r := w.finish(w.shell([]string{"-p", file}, "ulimit -d 400000; exec inside echo it ran"))
		if r.want(125, "").says(cause); len(r.stderr) > 2000 {
			t.Errorf("%s: the message has %d bytes", file, len(r.stderr))
		}
	}
	w.finish(w.shell(nil, "ulimit -d 400000; exec inside echo it ran")).want(0, "it ran\n")
}
