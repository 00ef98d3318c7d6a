package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// on runs carrel as on a host that lacks some features.
func (w *world) on(lacking string, args ...string) result {
	w.Helper()
	return w.finish(w.host(probe(), append([]string{"without " + lacking, carrel()}, args...)...))
}

func (w *world) startedWith() string {
	return w.records(w.contents("../log"))[0].Rule
}

type diagnosis struct {
	Auto     string
	AutoWeak string `json:"auto_weak"`
	Backends []struct {
		Name, Cause, Mend string
		Weak, Works       bool
		Losses            []string
	}
}

func (w *world) diagnosis(r result) (d diagnosis) {
	w.Helper()
	check(w, json.Unmarshal([]byte(r.stdout), &d))
	return d
}

func TestTheBackendUnderTestIsTheOneThatRuns(t *testing.T) {
	w := newWorld(t)
	w.run([]string{"--log", w.path("../log")}, "true").want(0, "").saysNothing()
	want := map[string]string{"native-weak": "native (weak)", "landlock": "landlock (weak)"}[backend]
	if want = cmp.Or(want, backend); w.startedWith() != "backend: "+want {
		t.Errorf("the log says %q", w.startedWith())
	}
	contains(t, w.run(nil, "--dry-run").succeeds().stdout, "backend: "+want+"\n")
	d := w.diagnosis(w.carrel("doctor", "--json").succeeds())
	if got, want := d.Auto+"/"+d.AutoWeak, cmp.Or(map[string]string{"native-weak": "/native", "landlock": "/landlock"}[backend], "native/native"); got != want {
		t.Errorf("doctor says %s, want %s: %+v", got, want, d)
	}
	if strings.Contains(want, "weak") {
		w.carrel("run", "echo", "it ran").want(125, "").says("--weak", "--security-opt", "carrel doctor")
	}
}

func TestARestrictedHostIsRefusedWithTheWaysOut(t *testing.T) {
	w := newWorld(t)
	w.on("userns", "run", "echo", "it ran").want(125, "").says("native: ", "bwrap: ", "seccomp=unconfined", "--weak")
	w.on("userns", "run", "--backend", "landlock", "echo", "it ran").want(125, "").says("weak backend", "--weak")
	w.on("userns landlock", "run", "--weak", "echo", "it ran").want(125, "").says("landlock (weak): ", "5.19")
	w.on("userns", "run", "--weak", "--log", w.path("../log"), "echo", "it ran").want(0, "it ran\n")
	contains(t, w.startedWith(), "landlock")
	contains(t, w.on("userns", "doctor").succeeds().stdout,
		"With --weak it uses landlock", "not enforced: the names and metadata", "remedy: ")
	if r := w.on("userns landlock", "doctor", "--json"); r.state.ExitCode() != 1 || w.diagnosis(r).AutoWeak != "" {
		t.Errorf("doctor gave %v and %s", r.state, r.stdout)
	}
}

func TestDoctorFindsStrippedRightsByMounting(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	contains(t, w.on("mounts", "doctor").stdout, "cannot mount", `profile carrel "`+carrel()+`" flags=(unconfined) {`, "userns,", "apparmor_parser")
	w.on("mounts", "run", "echo", "it ran").want(125, "").says("AppArmor")
}

func TestTheWallsHoldWithoutLandlock(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	attempts := steps{"read " + w.file("../secret", "x"), absent, "write /usr/new", readOnly, "write new", "ok"}
	w.on("landlock", w.command(nil, append([]string{probe()}, attempts.verbs()...)...).Args[1:]...).gives(attempts)
	contains(t, w.on("landlock", w.command(nil, "--dry-run").Args[1:]...).stdout, "a host socket inside a granted folder is reachable")
}

func TestAnyBackendsPlanIsShownOnAnyHost(t *testing.T) {
	w := newWorld(t)
	for name, parts := range map[string][]string{
		"bwrap":    {"--unshare-net", "--remount-ro /", " " + w.workspace},
		"landlock": {"write " + w.workspace, "not enforced:"},
		"seatbelt": {"(deny default", "=" + w.workspace, "=/System/Library", "loopback is shared"},
	} {
		contains(t, w.on("userns landlock", "run", "--weak", "--backend", name, "--dry-run").succeeds().stdout, parts...)
	}
	w.refuses([]string{"--backend", "seatbelt"}, "does not exist on linux")
}

func TestAPlantedBubblewrapIsNotRun(t *testing.T) {
	w := newWorld(t)
	w.file("bin/bwrap", "#!/bin/sh\ntouch "+w.path("../escaped"))
	w.env = append(w.env, "PATH="+w.path("bin")+":"+systemPath)
	w.run([]string{"--backend", "bwrap"}, "true")
	w.probesOutside(steps{"stat ../escaped", "ENOENT"})
	w.run(slices.Concat(w.profile("filesystem: {read: [.]}"), []string{"--backend", "bwrap"}), "true").want(125, "")
	w.probesOutside(steps{"stat ../escaped", "ok"})
}

// The real one does this if it fails between its fork and telling the fork to go on.
func TestABubblewrapThatDiesAndLeavesItsForkEndsTheStart(t *testing.T) {
	w := newWorld(t)
	const script = `#!/bin/sh
case $1 in --args) sleep 600 & echo 'bwrap: gave up' >&2; exit 1 ;; esac
exec %s "$@"`
	fake := w.file("../bin/bwrap", fmt.Sprintf(script, program(t, "bwrap")))
	w.env = append(w.env, "PATH="+filepath.Dir(fake)+":"+systemPath)
	w.run([]string{"--backend", "bwrap"}, "true").want(125, "").says("bwrap: gave up")
}

func TestWhatLandlockCannotHoldIsRefused(t *testing.T) {
	w := newWorld(t)
	landlock := []string{"--backend", "landlock", "--weak"}
	w.file("secret", "x")
	w.refuses(append(w.profile("filesystem: {write: [.], deny_read: [secret]}"), landlock...), "filesystem.deny_read", "cannot deny "+w.path("secret"))
	w.refuses(append(landlock, "-p", w.file("own.yaml", writesWorkspace)), "a profile in use")
	w.refuses(append(landlock, "--write", w.root), w.home)
	w.run(append(w.profile("filesystem: {write: [.], deny_write: [{path: late, optional: true}]}"), landlock...), "-c", ": > late").
		want(0, "").says(w.path("late") + " appeared")
	w.probes(append(landlock, "--read", w.root), steps{"read secret", "x", "read " + w.file("../home/key", "x"), "EACCES", "list " + w.home, "EACCES"})
}

func TestOrdinaryFileWork(t *testing.T) {
	w := newWorld(t)
	w.file("a/file", "text")
	w.folder("b")
	w.probes(nil, steps{"rename a/file b/file", "ok", "link b/file a/file", "ok", "truncate a/file", "ok", "symlink file a/link", "ok"})
	w.run(nil, "-c", `sh -c 'grep -q stack /proc/self/maps' && chmod 750 b/file && touch -d @86400 b/file && touch -h -d @1 a/link &&
		chown "$(id -u)" b/file && cp -a a "$TMPDIR" && chmod 700 ~ && tar cf - b | tar xf - -C ~/ --one-top-level=.x && stat -c '%a %Y' "$TMPDIR/a/file" ~/.x/b/file`).
		want(0, "750 86400\n750 86400\n").saysNothing()
}

func TestMetadataOutsideTheGrantsCannotBeChanged(t *testing.T) {
	w := newWorld(t)
	w.link("link", w.file("../docs/file", "text"))
	python := program(t, "python3")
	for _, change := range []string{
		"os.chmod('link', 0o600)", "os.chmod(os.open('link', 0), 0o600)", "os.chmod('/proc/self/fd/%d' % os.open('link', os.O_PATH), 0o600)",
		"os.utime('link', (1, 1))", "os.utime(os.open('link', 0))", "os.chown('link', os.getuid(), -1)",
		"os.truncate('link', 0)", "os.open('link', os.O_RDONLY | os.O_TRUNC)",
		"os.setxattr('link', 'user.a', b'b')", "os.removexattr(os.open('link', 0), 'user.a')",
	} {
		w.run([]string{"--read", "../docs"}, python, "-c", "import os; "+change).want(1, "").says(mounts.or("Read-only", "Permission denied"))
		if !strings.Contains(change, "O_TRUNC") {
			w.run([]string{"--write", "../docs"}, python, "-c", "import os; "+change).want(0, "")
		}
	}
}

func TestNoOtherKindOfSocketLeadsOut(t *testing.T) {
	w := newWorld(t)
	listener, port := w.listen()
	reached := &journal{}
	serve(listener, func(net.Conn) { reached.add("reached") })
	socket := func(domain, kind, protocol int) string {
		return fmt.Sprint("socket ", domain, " ", kind, " ", protocol)
	}
	w.probes(nil, steps{
		"fastopen " + port, mounts.or("ECONNREFUSED", "ENOTSUP"), socket(unix.AF_INET, unix.SOCK_STREAM, 0), "ok",
		socket(unix.AF_PACKET, unix.SOCK_RAW, 0), "EAFNOSUPPORT", socket(unix.AF_VSOCK, unix.SOCK_STREAM, 0), "EAFNOSUPPORT",
		socket(unix.AF_INET, unix.SOCK_RAW, unix.IPPROTO_ICMP), mounts.or("EPERM", "EPROTONOSUPPORT"),
	})
	if !mounts.present() {
		w.probes(nil, steps{
			socket(unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_MPTCP), "EPROTONOSUPPORT", socket(unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_SCTP), "EPROTONOSUPPORT",
			socket(unix.AF_INET6, unix.SOCK_DGRAM, unix.IPPROTO_UDPLITE), "EPROTONOSUPPORT",
			fmt.Sprint("syscall ", unix.SYS_SOCKETPAIR, " 1 ", unix.SOCK_RAW, " 0 ptr"), "EACCES",
			fmt.Sprint("syscall ", unix.SYS_SHMGET, " 1 0 0"), "ENOSYS",
			"listen unix ../socket x", "EACCES", "open /dev/ptmx ioctl", "EACCES",
		})
	}
	w.saw(reached, "")
	w.probesOutside(steps{"fastopen " + port, "ok", "open /dev/ptmx ioctl", "ok"})
}
