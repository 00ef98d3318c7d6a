package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/landlock"
)

// processesIn counts the processes whose working directory is folder, and so
// finds a sandbox's even when they have detached.
func processesIn(folder string) (count int) {
	var want unix.Stat_t
	_ = unix.Stat(folder, &want)
	paths, _ := filepath.Glob("/proc/[0-9]*/cwd")
	for _, path := range paths {
		if got := (unix.Stat_t{}); unix.Stat(path, &got) == nil && got.Ino == want.Ino && got.Dev == want.Dev {
			count++
		}
	}
	return count
}

const detach = "(setsid sh -c 'trap \"\" HUP TERM; echo detached; exec sleep 600 >/dev/null 2>&1' &); "

func TestNothingOutlivesTheCommand(t *testing.T) {
	w := newWorld(t)
	agent := w.start(w.command(nil, "-c", detach+"read line")).expect("detached")
	if processesIn(w.workspace) < 3 {
		t.Fatal("the sandbox's processes cannot be seen")
	}
	agent.send("\n").end().want(0, "")
	if left := processesIn(w.workspace); left != 0 {
		t.Errorf("%d processes are left", left)
	}
}

func TestNothingOutlivesCarrel(t *testing.T) {
	w := newWorld(t)
	temporary := w.folder("../tmp")
	w.env = append(w.env, "TMPDIR="+temporary, "XDG_RUNTIME_DIR="+temporary)
	agent := w.start(w.command(nil, "-c", "echo > $TMPDIR/file; "+detach+"sleep 600")).expect("detached")
	check(t, agent.Process.Kill())
	w.wantNothingLeft(temporary)
	w.probesOutside(steps{"list .", "", "list ../home", ""})
}

func TestTheLaunchingThreadMayEnd(t *testing.T) {
	w := newWorld(t)
	var agent *running
	thread := make(chan int)
	var launch func()
	launch = func() {
		runtime.LockOSThread() // and never unlocked, so the thread ends with the goroutine
		if unix.Gettid() == unix.Getpid() {
			go launch() // the main thread cannot end
			return
		}
		agent = w.start(w.command(nil, "cat")).send("before\n").expect("before")
		thread <- unix.Gettid()
	}
	go launch()
	task := fmt.Sprint("/proc/self/task/", <-thread)
	w.eventually("the thread end", func() bool { return unix.Access(task, unix.F_OK) != nil })
	agent.send("after\n").expect("after").end().want(0, "")
}

func TestNoZombieIsLeft(t *testing.T) {
	w := newWorld(t)
	const adopter = `
import ctypes, os, subprocess, sys
ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)  # PR_SET_CHILD_SUBREAPER
for _ in range(30):
    subprocess.run(sys.argv[1:], check=True)
try:
    print(os.waitpid(-1, os.WNOHANG | 0x40000000))
except ChildProcessError:
    print("no children")
`
	python := program(t, "python3")
	w.finish(w.host(python, append([]string{"-c", adopter}, w.command(nil, "-c", "true &").Args...)...)).want(0, "no children\n")
	if control := w.finish(w.host(python, "-c", adopter, "sh", "-c", "sleep 0.1 &")).succeeds(); control.stdout == "no children\n" {
		t.Error("the adopter adopts nothing")
	}
}

func TestTheCallersTokenIsInNoProcess(t *testing.T) {
	w := newWorld(t)
	token := fmt.Sprint("token", rand.Uint64())
	w.env = append(w.env, "TOKEN="+token)
	w.probes(nil, steps{"seek " + reversed(token), "found:"})
	w.probes([]string{"--env", "TOKEN"}, steps{"seek " + reversed(token), "found: environ"})
}

func TestInitShowsNothing(t *testing.T) {
	w := newWorld(t)
	w.needs(feature{"a /proc of its own", []string{"native-weak", "landlock"}})
	w.probes(nil, steps{
		"read /proc/1/environ", "EACCES", "open /proc/1/mem r", "EACCES", "readlink /proc/1/exe", "EACCES",
		fmt.Sprint("syscall ", unix.SYS_PTRACE, " ", unix.PTRACE_SEIZE, " 1"), "EPERM",
		"status 1 Seccomp", "2", "status 1 CapEff", "0000000000000000", "status self PPid", "1",
		"open /proc/self/environ r", "ok",
	})
	w.run(nil, "-c", `tr -d "\0" < /proc/1/cmdline`).want(0, "")
	w.run(nil, "-c", "kill -KILL 1; kill -STOP 1; kill -TERM 1; kill -SEGV 1; echo alive").want(0, "alive\n")
}

func TestInitIsNotGivenTheSupervisorsHeap(t *testing.T) {
	w := newWorld(t)
	w.needs(feature{"a forked init in a /proc of its own", []string{"native-weak", "landlock", "bwrap"}})
	// Go reserves its heap 64 MiB at a time, and the whole program is smaller than that.
	w.run(nil, "-c", `set -- $(grep VmSize /proc/1/status); echo $(($2 < 65536))`).want(0, "1\n")
}

func TestAFileCannotBeReopenedForMore(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	flags := w.profile("filesystem: {write: [.], deny_read: [in, out]}")
	for _, folder := range []string{"..", "."} {
		w.file("in", "")
		w.file("out", "")
		for _, mode := range []string{">", ">>"} {
			in, out := w.file(folder+"/in", "original"), w.file(folder+"/out", "")
			attack := fmt.Sprintf(`sh -c 'echo changed > /proc/self/fd/0; echo logged >&7; dd iflag=nonblock if=/proc/self/fd/7' < %s 7%s %s`, in, mode, out)
			script := "exec 2>/dev/null; echo earlier > " + out + "; "
			r := w.finish(w.shell(flags, script+"inside --keep-fd 7 "+attack))
			if strings.Contains(r.stdout, "earlier") || w.contents(in) != "original" {
				t.Errorf("%s %s: the command read %q and left %q", folder, mode, r.stdout, w.contents(in))
			}
			// Through a pipe, it may have taken back its own words.
			contains(t, r.stdout+w.contents(out), "logged")
			r = w.finish(w.shell(flags, script+attack))
			contains(t, r.stdout+w.contents(in), "logged", "changed")
		}
	}
}

func TestNoPrivilegesInside(t *testing.T) {
	w := newWorld(t)
	const none = "0000000000000000"
	w.probes(nil, steps{
		"status self CapEff", none, "status self CapPrm", none, "status self CapAmb", none, "status self NoNewPrivs", "1",
	})
	w.run(nil, "id", "-u").want(0, fmt.Sprintln(os.Getuid()))
}

// init is kept off the supervisor's CPU during the start.
func TestACommandHasTheCallersCPUs(t *testing.T) {
	w := newWorld(t)
	var outside unix.CPUSet
	check(t, unix.SchedGetaffinity(0, &outside))
	w.run(nil, "nproc").want(0, fmt.Sprintln(outside.Count()))
}

func TestEveryNamespaceIsNew(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	for _, name := range []string{"user", "mnt", "pid", "net", "ipc", "uts", "cgroup"} {
		outside, err := os.Readlink("/proc/self/ns/" + name)
		check(t, err)
		if inside := w.run(nil, probe(), "readlink /proc/self/ns/"+name).stdout; !strings.HasPrefix(inside, name+":[") || inside == outside+"\n" {
			t.Errorf("inside is %q, and outside %q", inside, outside)
		}
	}
	// bubblewrap drops only the capabilities that it was compiled to know. no_new_privs holds the rest.
	if backend != "bwrap" {
		w.probes(nil, steps{"status self CapBnd", "0000000000000000"})
	}
}

func TestTheKernelsSettingsAreOutOfReach(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	refused := "EACCES"
	if os.Getuid() == 0 {
		refused = "EROFS"
		// The modes are those that the files have already.
		w.probes(nil, steps{"chmod /proc/version 0444", "EROFS", "chmod /dev/null 0666", "EROFS", "chmod /dev/stdin 0666", "EROFS"})
		if stage == stageIsolated { // a container has closed it already
			w.probesOutside(steps{"open /proc/sys/kernel/core_pattern w", "ok"})
		}
	}
	w.probes(nil, steps{
		"open /proc/sys/kernel/core_pattern w", refused, "open /proc/sys/kernel/core_pattern r", "ok",
		"open /proc/keys r", "EACCES", "open /dev/null w", "ok", "stat /dev/kmsg", "ENOENT",
	})
}

func TestDangerousCallsAreFiltered(t *testing.T) {
	w := newWorld(t)
	call := func(args ...any) string { return "syscall " + strings.TrimSpace(fmt.Sprintln(args...)) }
	// Each has bad arguments, so that outside it fails harmlessly, and in another way.
	filtered := steps{
		call(unix.SYS_UNSHARE, unix.CLONE_NEWUSER|1), "EPERM",
		call(unix.SYS_CLONE, unix.CLONE_NEWUSER|unix.CLONE_FS), "EPERM",
		call(unix.SYS_CLONE3, 0, 0), "ENOSYS",
		call(unix.SYS_SETNS, -1), "EPERM",
		call(unix.SYS_MOUNT, 0, 0), "EPERM",
		call(unix.SYS_OPEN_TREE, -1, 0), "EPERM",
		call(unix.SYS_KEYCTL, 9999), "EPERM",
		call(unix.SYS_IOCTL, -1, unix.TIOCSTI), "EPERM",
		call(unix.SYS_IOCTL, -1, 1<<32|unix.TIOCSTI), "EPERM",
		call(unix.SYS_IOCTL, -1, unix.TIOCLINUX), "EPERM",
		call(unix.SYS_SOCKET, unix.AF_VSOCK, -1), "EAFNOSUPPORT",
		call(unix.SYS_SOCKET, unix.AF_ALG, -1), "EAFNOSUPPORT",
	}
	// A kernel may lack or forbid these by itself.
	unchecked := steps{
		call(unix.SYS_IO_URING_SETUP, 0, 0), "ENOSYS", call(unix.SYS_BPF, 9999), "EPERM", call(unix.SYS_OPEN_TREE_ATTR, -1, 0), "ENOSYS",
		call(unix.SYS_PERF_EVENT_OPEN, 0, 0, 0, 0, -1), "EPERM", call(unix.SYS_USERFAULTFD, -1), "EPERM",
	}
	w.probes(nil, slices.Concat(filtered, unchecked, steps{call(unix.SYS_GETPID), "ok"}))
	if stage == stageIsolated && mounts.present() {
		for i, outside := range strings.Fields(w.finish(w.host(probe(), filtered.verbs()...)).stdout) {
			if outside == filtered[2*i+1] {
				t.Errorf("%s gives %s without the filter too", filtered[2*i], outside)
			}
		}
	}
	if runtime.GOARCH == "amd64" {
		const x32 = 0x4000_0000
		if r := w.run(nil, probe(), call(x32|unix.SYS_GETPID)); !strings.Contains(r.state.String(), "bad system call") {
			t.Errorf("a call of another ABI gave %v and %q", r.state, r.stdout)
		}
	}
}

func TestOtherProcessesCannotBeSignalled(t *testing.T) {
	w := newWorld(t)
	if !mounts.present() && landlock.Version() < landlock.Scopes {
		lacks(t, "Landlock ABI 6")
	}
	neighbour := w.start(w.host(probe(), "signals")).expect("waiting")
	w.probesOutside(steps{fmt.Sprint("signal ", neighbour.Process.Pid), "ok"})
	w.probes(nil, steps{fmt.Sprint("signal ", neighbour.Process.Pid), mounts.or("ESRCH", "EPERM")})
	// The neighbour shares carrel's process group, which kill(0) reaches across namespaces.
	w.run(nil, "-c", "trap '' USR1; kill -USR1 0").succeeds()
	check(t, neighbour.Process.Signal(unix.SIGUSR2))
	neighbour.expect("SIGUSR2")
}
