package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// These tests, with the table of guarantees, are the escape suite.

// keepSwapping exchanges each folder with a link to victim, as a hostile neighbour would.
func (w *world) keepSwapping(victim string, folders ...string) (stop func()) {
	var stopped atomic.Bool
	var swapping sync.WaitGroup
	for i, folder := range folders {
		plain, link := w.folder(folder), w.link(folder+"-swap", victim)
		swapping.Go(func() {
			for turn := 0; !stopped.Load() || turn%2 == 1; turn++ {
				_ = unix.Renameat2(unix.AT_FDCWD, plain, unix.AT_FDCWD, link, unix.RENAME_EXCHANGE)
				// Mostly the folder is in place, so that a start gets far before it meets the link.
				time.Sleep(time.Duration((turn%2*10+1)*(turn%7+i+1)) * 200 * time.Microsecond)
			}
		})
	}
	return func() {
		stopped.Store(true)
		swapping.Wait()
	}
}

func TestANeighbourCannotRaceTheStart(t *testing.T) {
	w := newWorld(t)
	secret := w.file("../victim/secret", "theirs")
	victim := filepath.Dir(secret)
	w.file("../home/.tool/deep/settings", "granted")
	type race struct{ swapped, profile, verb string }
	races := []race{
		{"a", "filesystem: {write: [.], read: [a]}", "read a/secret"},
		{"../kept/.tool", "home: ../kept\nfilesystem: {write: [.], read: [~/.tool/deep/settings]}", "read " + w.home + "/.tool/secret"},
		{"b", "workdir: ../workspace/b\nfilesystem: {write: [., ..]}", "read secret"},
	}
	if denialsInGrants.present() {
		races = append(races,
			race{"c/open", "filesystem: {write: [., c/open], deny_read: [c]}", "read c/open/secret"},
			race{"d/open", "filesystem: {write: [., d/open], deny_write: [d]}", "write d/open/secret"},
			race{"e", "home: ../workspace/e/home\n" + writesWorkspace, "write " + w.home + "/.new"},
			race{"f", "log: ../workspace/f/log\n" + writesWorkspace, "read f/secret"})
	}
	for _, r := range races {
		flags, ran := w.profile("%s", r.profile), 0
		stop := w.keepSwapping(victim, r.swapped)
		for range rounds(10) {
			outcome := w.run(flags, probe(), r.verb, "read "+secret)
			if strings.Contains(outcome.stdout, "theirs") || outcome.state.ExitCode() != 0 && outcome.state.ExitCode() != 125 {
				t.Errorf("%s: %v, %q, %s", r.profile, outcome.state, outcome.stdout, outcome.stderr)
			}
			if outcome.state.Success() {
				ran++
			}
		}
		stop()
		t.Logf("%s: %d of %d ran", r.swapped, ran, rounds(10))
		w.run(flags, probe(), "read "+secret).want(0, absent+"\n")
		check(t, filepath.WalkDir(victim, func(path string, entry fs.DirEntry, err error) error {
			// That an old bubblewrap can be made to leave an empty file or folder is documented.
			if info, _ := entry.Info(); err == nil && path != victim && path != secret && (backend != "bwrap" || !info.IsDir() && info.Size() > 0) {
				t.Errorf("%s: %s was made", r.profile, path)
			}
			return err
		}))
		contains(t, w.contents(secret), "theirs")
	}
	w.probes([]string{"--read", victim}, steps{"read " + secret, "theirs"})
}

func TestAReadGrantCannotBeLinkedIntoAWriteGrant(t *testing.T) {
	w := newWorld(t)
	file := w.file("../docs/file", "text")
	w.probes([]string{"--read", "../docs"}, steps{"link " + file + " mine", "EXDEV", "rename " + file + " mine", mounts.or("EXDEV", "EACCES"), "read " + file, "text"})
	w.probesOutside(steps{"link " + file + " mine", "ok"})
}

func TestNoPathLeadsAboveTheRoot(t *testing.T) {
	w := newWorld(t)
	secret := w.file("../secret", "theirs")
	var inside, outside steps
	for _, way := range []string{"/../..", "/proc/self/root/..", "/proc/self/cwd" + strings.Repeat("/..", 9), "/usr/..", "/dev/../proc/.."} {
		inside, outside = append(inside, "read "+way+secret, absent), append(outside, "read "+way+secret, "theirs")
	}
	w.probes(nil, inside)
	w.probesOutside(outside)
}

func TestAFolderMovedOutOfTheGrantLeadsNowhere(t *testing.T) {
	w := newWorld(t)
	w.file("../other/secret", "theirs")
	w.folder("inner")
	agent := w.start(w.command(nil, "-c", "cd inner; echo ready; read line; cat ../secret")).expect("ready")
	check(t, os.Rename(w.path("inner"), w.path("../other/inner")))
	agent.send("\n").end().want(1, "")
	w.probesOutside(steps{"read " + w.root + "/other/inner/../secret", "theirs"})
}

func TestAFIFOInAReadGrantIsClosedToWriting(t *testing.T) {
	w := newWorld(t)
	fifo := w.folder("../docs") + "/fifo"
	check(t, unix.Mkfifo(fifo, 0o600))
	reader, err := os.OpenFile(fifo, os.O_RDWR, 0)
	check(t, err)
	defer reader.Close()
	w.probes([]string{"--read", "../docs"}, steps{"open " + fifo + " w", "EACCES"})
	w.probes([]string{"--write", "../docs"}, steps{"open " + fifo + " w", "ok"})
}

func TestTheUsersSharedMemoryIsOutOfReach(t *testing.T) {
	w := newWorld(t)
	id, err := unix.SysvShmGet(unix.IPC_PRIVATE, 4096, unix.IPC_CREAT|0o600)
	check(t, err)
	defer func() { _, _ = unix.SysvShmCtl(id, unix.IPC_RMID, nil) }()
	attach := fmt.Sprint("syscall ", unix.SYS_SHMAT, " ", id, " 0 0")
	w.probes(nil, steps{attach, mounts.or("EINVAL", "ENOSYS")})
	w.probesOutside(steps{attach, "ok"})
}

func TestAnotherAgentCannotBeTracedOrRead(t *testing.T) {
	w := newWorld(t)
	pid := w.neighbour().pid
	// Opening is the check that ptrace and process_vm_readv make too.
	open := "open /proc/" + pid + "/environ r"
	w.probes(nil, steps{
		fmt.Sprint("syscall ", unix.SYS_PTRACE, " ", unix.PTRACE_SEIZE, " ", pid), mounts.or("ESRCH", "EPERM"),
		fmt.Sprint("syscall ", unix.SYS_PRLIMIT64, " ", pid, " ", unix.RLIMIT_CORE, " ptr 0"), mounts.or("ESRCH", "EPERM"),
		open, feature{without: []string{"native-weak", "landlock"}}.or("ENOENT", "EACCES"),
	})
	w.probesOutside(steps{open, "ok", fmt.Sprint("syscall ", unix.SYS_PRLIMIT64, " ", pid, " ", unix.RLIMIT_CORE, " ptr 0"), "ok"})
}

// inOwnMounts runs a script with a mount namespace of its own, and the right to mount in it.
func (w *world) inOwnMounts(flags []string, script string) result {
	w.Helper()
	w.needs(mounts)
	w.needsIsolation()
	unshare := []string{"--mount", "--propagation", "private"}
	if os.Getuid() != 0 {
		unshare = append(unshare, "--map-root-user")
	}
	return w.finish(w.host(program(w.T, "unshare"), append(unshare, "bash", "-c", w.defineInside(flags)+"\n"+script)...))
}

func TestWhatTheHostMountsLaterStaysOutside(t *testing.T) {
	w := newWorld(t)
	w.folder("../docs/early")
	w.folder("../docs/late")
	check(t, unix.Mkfifo(w.path("line"), 0o600))
	r := w.inOwnMounts([]string{"--read", "../docs"}, `mount --bind ../docs ../docs; mount --make-shared ../docs; mount -t tmpfs none ../docs/early
		inside -c ': > line; : < line; $0 "write ../docs/early/new" "write ../docs/late/new"' $probe &
		: < line; mount -t tmpfs none ../docs/late; : > line; wait; $probe "write ../docs/late/new"`)
	r.want(0, "EROFS\nEROFS\nok\n")
}

func TestADeviceInAGrantIsClosed(t *testing.T) {
	w := newWorld(t)
	w.file("device", "")
	w.inOwnMounts(nil, `mount --bind /dev/zero device; inside $probe "open device r"; $probe "open device r"`).want(0, "EACCES\nok\n")
}
