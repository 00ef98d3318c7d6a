package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// These tests run under scripts/in-gvisor. A start is slow there, so each tries much in one.

func newWorldInGVisor(t *testing.T) *world {
	t.Helper()
	w := newWorld(t)
	w.needs(feature{"gVisor for its kernel", []string{"native", "bwrap", "native-weak", "landlock"}})
	return w
}

func TestInGVisorFilesAreWalled(t *testing.T) {
	w := newWorldInGVisor(t)
	for _, name := range []string{"../docs/page", "a/b/secret", "private/key", "private/open/note", "fixed/file", "../home/.tool/rc"} {
		w.file(name, "text")
	}
	changes := func(file, want string) (s steps) {
		for _, verb := range []string{"chmod %s 0600", "open %s emptied", "truncate %s", "write %s", "remove %s"} {
			s = append(s, fmt.Sprintf(verb, file), want)
		}
		return s
	}
	makeDevice := fmt.Sprint("mknod /tmp/device", os.Getuid(), " ", unix.S_IFCHR, " ", unix.Mkdev(1, 3))
	flags := w.profile("filesystem: {write: [., private/open], read: [../docs, ~/.tool/rc], deny_read: [a/b/secret, private], deny_write: [fixed]}")
	w.probes(flags, slices.Concat(changes("../docs/page", "EROFS"), changes("fixed/file", "EROFS"), steps{
		"read ../docs/page", "text", "read fixed/file", "text", "link ../docs/page linked", "EXDEV",
		"read a/b/secret", "EACCES", "remove a/b/secret", "EBUSY", "rename a/b a/c", "EBUSY", "rename a c", "EBUSY",
		"write a/b/new", "ok", "rename a/b/new moved", "ok",
		"list private", "EACCES", "read private/key", "ENOENT", "write private/open/note", "ok",
		"read " + w.home + "/.tool/rc", "text", "write " + w.home + "/.tool/rc", "EROFS", "write " + w.home + "/new", "ok",
		"write /new", "EROFS", "list /../var/tmp/..", "tmp", "write /dev/null", "ok", "chmod /dev/zero 0600", "ok",
		"read /proc/1/exe", "EACCES", "read /proc/1/root/etc/passwd", "EACCES", "open /proc/1/mem r", "EACCES",
		makeDevice, "EPERM",
		fmt.Sprint("syscall ", unix.SYS_KILL, " 1 0"), "ok",
		fmt.Sprint("syscall ", unix.SYS_KILL, " 1 ", int(unix.SIGKILL)), "EPERM",
		fmt.Sprint("syscall ", unix.SYS_TGKILL, " 1 1 ", int(unix.SIGKILL)), "EPERM",
		fmt.Sprint("syscall ", unix.SYS_SETPGID, " 0 1"), "EPERM",
		fmt.Sprint("syscall ", unix.SYS_UNSHARE, " ", unix.CLONE_NEWUSER), "EPERM",
		fmt.Sprint("syscall ", unix.SYS_SETRLIMIT, " ", unix.RLIMIT_RSS, " ptr"), "EPERM",
	}))
	if zero, err := os.Stat("/dev/zero"); err != nil || zero.Mode().Perm() != 0o666 {
		t.Errorf("the host's /dev/zero was changed: %v, %v", zero.Mode(), err)
	}
	w.probesOutside(slices.Concat(changes("../docs/page", "ok"), steps{
		"read a/b/secret", "text", "read private/key", "text", "rename a c", "ok", makeDevice, "ok",
	}))
}

func TestInGVisorTheHostsMountsKeepTheirWalls(t *testing.T) {
	w := newWorldInGVisor(t)
	w.file("../source/tool", "#!/bin/sh\n")
	for _, folder := range []string{"../docs/with space", "../docs/covered/deep", "locked"} {
		w.folder(folder)
	}
	r := w.inOwnMounts(nil, `
		mount --bind ../source '../docs/with space'; mount -o remount,bind,noexec '../docs/with space'
		mount --bind ../source ../docs/covered/deep; mount --bind ../source ../docs/covered
		mount --bind ../source locked; mount -o remount,bind,ro locked
		inside --read ../docs -c 'for f in ../docs/*/ locked/; do touch "$f"new 2>&1 | grep -c Read-only; done; ../docs/with*/tool; echo $?'
		touch '../docs/with space/new' ../docs/covered/new && echo outside
		: > ../alone; mount --bind $(mktemp -p /dev/shm) ../alone; inside --read ../alone true`)
	r.want(125, "1\n1\n1\n126\noutside\n").says("a file that is mounted by itself")
}

// gVisor's own read-only flag does not stop these in a tmpfs, or in a volume. scripts/in-gvisor
// runs this a second time, with the world in a volume.
func TestInGVisorReadOnlyHoldsOnEveryFileSystem(t *testing.T) {
	w := newWorldInGVisor(t)
	var read, write, fixed, files []string
	var attempts steps
	for _, place := range []string{"/dev/shm", w.root} {
		folder, err := os.MkdirTemp(place, "carrel")
		check(t, err)
		read = append(read, folder+"/docs", folder+"/single")
		write = append(write, folder+"/work")
		fixed = append(fixed, folder+"/work/hooks", folder+"/work/config")
		for _, name := range []string{"docs/page", "single", "work/hooks/hook", "work/config"} {
			file := w.file(folder+"/"+name, "text")
			files = append(files, file)
			for _, verb := range []string{"chmod %s 0600", "open %s emptied", "truncate %s", "write %s"} {
				attempts = append(attempts, fmt.Sprintf(verb, file), "EROFS")
			}
			attempts = append(attempts, "read "+file, "text")
		}
		attempts = append(attempts, "open "+w.file(folder+"/work/free", "text")+" emptied", "ok")
	}
	w.probes(w.profile("filesystem: {read: [%s], write: [., %s], deny_write: [%s]}",
		strings.Join(read, ","), strings.Join(write, ","), strings.Join(fixed, ",")), attempts)
	for _, file := range files {
		if text := w.contents(file); text != "text" {
			t.Errorf("%s has %q", file, text)
		}
	}
}

func TestInGVisorAReplacedDenialEndsTheRun(t *testing.T) {
	w := newWorldInGVisor(t)
	w.file("secret", "old")
	agent := w.startProbe(w.profile("filesystem: {write: [.], deny_read: [secret]}"), "write other", "read secret", "wait")
	agent.expect("ok", "EACCES", "waiting")
	check(t, os.Rename(w.file("new", "new"), w.path("secret")))
	_ = agent.Wait()
	agent.end().want(125, "").says("cannot keep " + w.path("secret") + " denied")
}

func TestInGVisorWhatCannotBeEnforcedIsRefused(t *testing.T) {
	w := newWorldInGVisor(t)
	w.carrel("run", "true").want(125, "").says("gVisor", "--weak")
	w.refuses(w.profile("nested: true\n"+writesWorkspace), "nested cannot be enforced in gVisor")
	w.refuses(w.profile("filesystem: {overlay: [.]}"), "cannot make an overlay or a draft", "grant a copy")
	w.refuses(w.profile("limits: {memory: 1GiB}\n"+writesWorkspace), "gVisor enforces no cgroup", "limit the container")
	w.refuses(w.profile("limits: {cpus: 1}\n"+writesWorkspace), "gVisor enforces no cgroup", "limit the container")
	w.refuses([]string{"--trace"}, "gVisor has no seccomp notification")
}

func TestInGVisorDoctorNamesTheKernel(t *testing.T) {
	w := newWorldInGVisor(t)
	report := w.carrel("doctor").stdout
	contains(t, report, "gVisor, as Linux", "native (weak)    works", "in gVisor, ")
}

func TestInGVisorOnlyAllowedHostsAreReached(t *testing.T) {
	w := newWorldInGVisor(t)
	port, _ := w.site(nil)
	var s steps
	for _, route := range routes {
		s = append(s, "fetch "+route+" ok.test:"+port, "hello ok.test", "fetch "+route+" other.test:"+port, refusedBy[route])
	}
	literal := w.greeter("reached")
	flags := append(w.allowing(port), "--allow", publicAddress+":"+literal)
	w.probes(flags, append(s, "dial tcp "+publicAddress+":"+literal, "reached", "dial tcp 127.0.0.1:"+literal, "ECONNREFUSED"))
}

func TestInGVisorLimitsHold(t *testing.T) {
	w := newWorldInGVisor(t)
	flags := w.profile("limits: {tmp: 1MiB, file_size: 2MiB, processes: 8}\n" + writesWorkspace)
	r := w.run(flags, "-c", `trap '' XFSZ; for f in /tmp/big big; do head -c 3M /dev/zero > $f; wc -c < $f; done
		for i in 1 2 3 4 5 6 7 8 9; do sleep 100 & done; wait`)
	r.want(137, "1048576\n2097152\n").says("limits.processes")
}

func TestInGVisorASandboxStays(t *testing.T) {
	w := newWorldInGVisor(t)
	w.file("../note", "copied")
	w.file("../secret", "theirs")
	s := w.stay()
	r := s.script(`exec 2>&1
		$carrel exec $name -c 'mkdir /tmp/real; ln -s /tmp/real /tmp/link; ln -s /proc/1/exe /tmp/init; ln -s '$PWD/../secret' /tmp/out'
		$carrel cp ../note $name:/tmp/link/note; $carrel cp $name:/tmp/link/../real/note back; cat back; echo
		$carrel cp $name:/tmp/init/ init; $carrel cp ../note $name:/tmp/out
		$carrel exec $name --timeout 1s -c 'kill -STOP 1; kill -KILL 1; setsid sleep 100 & wait'; echo status $?
		$carrel exec $name -c 'cat /proc/[0-9]*/comm' | grep -c sleep
		$carrel grant $name --read ../note`)
	contains(t, r.stdout, "copied\n", "too many levels of symbolic links", "status 124\n0\n", "gVisor cannot mount in a running sandbox")
	if w.exists("init") || w.contents("../secret") != "theirs" {
		t.Errorf("cp left the sandbox: %s", r.stdout)
	}
	for _, launcher := range []string{carrel() + " exec " + s.name, strings.Join(w.command(nil).Args, " ")} {
		w.console().press(launcher+" -c 'stty size; echo in $(tty)'\n").see("24 80", "in /dev/pts/0")
	}
}
