package e2e

import (
	_ "embed"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/landlock"
)

// These tests are about what namespaces give a sandbox, and the landlock backend has to imitate: local
// sockets, shared memory, terminals and watches. Each works within the sandbox, and reaches nothing outside,
// so they belong to the escape suite too.

var (
	//go:embed testdata/local_sockets.py
	localSockets string
	//go:embed testdata/send_datagrams.py
	sendDatagrams string
)

func TestLocalSocketsBehaveAsOutside(t *testing.T) {
	w := newWorld(t)
	python := program(t, "python3")
	w.env = append(w.env, "UNIQUE="+filepath.Base(w.root))
	ipv6 := fmt.Sprint(hasLoopback6())
	host := w.host(python, "-c", localSockets, ipv6)
	host.Dir = w.folder("../outside")
	outside := w.finish(host).succeeds().stdout
	contains(t, outside, "twice EADDRINUSE", "b'two' second", "interrupted", "gone ECONNREFUSED")
	w.run([]string{"--env", "UNIQUE"}, python, "-c", localSockets, ipv6).want(0, outside)
}

// mailbox is a datagram socket of the host's. take returns what has come so far, without waiting.
func (w *world) mailbox(network, address string) (bound string, take func() string) {
	w.Helper()
	socket, err := net.ListenPacket(network, address)
	check(w, err)
	w.Cleanup(func() { socket.Close() })
	conn, _ := socket.(syscall.Conn)
	raw, err := conn.SyscallConn()
	check(w, err)
	return socket.LocalAddr().String(), func() (got string) {
		check(w, raw.Control(func(fd uintptr) {
			buffer := make([]byte, 64)
			for n, err := unix.Read(int(fd), buffer); err == nil; n, err = unix.Read(int(fd), buffer) {
				got += string(buffer[:n]) + " "
			}
		}))
		return got
	}
}

func hasLoopback6() bool {
	listener, err := net.Listen("tcp", "[::1]:0")
	return err == nil && listener.Close() == nil
}

func TestDatagramsReachNoSocketOfTheHosts(t *testing.T) {
	w := newWorld(t)
	python := program(t, "python3")
	boxes := map[string]func() string{}
	command := []string{python, "-c", sendDatagrams}
	add := func(network, address string) {
		bound, take := w.mailbox(network, address)
		boxes[bound] = take
		command = append(command, bound)
	}
	add("udp", "127.0.0.1:0")
	add("unixgram", "@"+w.root)
	add("unixgram", w.path("../unlisted"))
	if hasLoopback6() {
		add("udp", "[::1]:0")
	}
	if !mounts.present() || landlock.Version() >= landlock.Sockets {
		add("unixgram", w.path("socket"))
	}
	w.run(nil, command...).want(0, "")
	for address, take := range boxes {
		if got := take(); got != "" {
			t.Errorf("%s got %s", address, got)
		}
	}
	w.finish(w.host(python, command[1:]...)).want(0, "")
	for _, take := range boxes {
		contains(t, take(), "sendto sendmsg connect")
	}
	granted, take := w.mailbox("unixgram", w.path("granted"))
	w.run(w.profile(writesWorkspace+"network: {unix_sockets: [granted]}"), python, "-c", sendDatagrams, granted).want(0, "")
	contains(t, take(), "sendto sendmsg connect")

	// A new Landlock would stop a real pair too. An older one relies on this: the stand-in knows no other end.
	const pair = `
import socket, sys
left, right = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
left.sendto(b"pair", sys.argv[1])
print(right.recv(9))`
	if !mounts.present() {
		w.run(nil, python, "-c", pair, w.path("../unlisted")).want(0, "b'pair'\n")
	}
}

func TestAgentsDoNotShareDatagramPorts(t *testing.T) {
	w := newWorld(t)
	python := program(t, "python3")
	const script = `
import socket, sys
s = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
s.bind(("127.0.0.1", 5000))
print("bound", flush=True)
sys.stdin.readline()
s.sendto(sys.argv[1].encode(), ("127.0.0.1", 5000))
print(s.recv(9).decode())`
	alice := w.start(w.command(nil, python, "-c", script, "alice")).expect("bound")
	w.run(nil, python, "-c", script, "bob").want(0, "bound\nbob\n")
	alice.end().want(0, "alice\n")
}

func TestTheHostsPortsAreClosedOverIPv6(t *testing.T) {
	w := newWorld(t)
	if !hasLoopback6() {
		lacks(t, "IPv6")
	}
	listener, err := net.Listen("tcp", "[::1]:0")
	check(t, err)
	defer listener.Close()
	serve(listener, func(conn net.Conn) { _, _ = conn.Write([]byte("host")) })
	at := listener.Addr().String()
	w.probesOutside(steps{"dial tcp " + at, "host"})
	w.startProbe(nil, "listen tcp "+at+" theirs", "wait").expect("ok", "waiting")
	w.probes(nil, steps{"dial tcp " + at, "ECONNREFUSED", "listen tcp " + at + " own", "ok", "dial tcp " + at, "own"})
	w.probesOutside(steps{"dial tcp " + at, "host"})

	const mapped = `
import socket, sys
print(socket.socket(socket.AF_INET6).connect_ex(("::ffff:127.0.0.1", int(sys.argv[1]))))`
	python, port := program(t, "python3"), w.greeter("host")
	w.finish(w.host(python, "-c", mapped, port)).want(0, "0\n")
	w.run(nil, python, "-c", mapped, port).want(0, fmt.Sprintln(int(unix.ECONNREFUSED)))
}

// The kernel repeats a SYN that a full queue has dropped, to whoever has the port by then.
func TestAWaitingConnectionDoesNotReachThePortsNextOwner(t *testing.T) {
	w := newWorld(t)
	python := program(t, "python3")
	const script = `
import select, socket, sys
server = socket.create_server(("127.0.0.1", 0), backlog=0)
at = server.getsockname()
first, waiting = socket.create_connection(at), socket.socket()
select.select([server], [], [])
waiting.setblocking(False)
waiting.connect_ex(at)
server.close()
print(at[1], flush=True)
sys.stdin.readline()
select.select([], [waiting], [])
print("failed" if waiting.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) else "connected")`
	takeOver := func(command *exec.Cmd) result {
		client := w.start(command)
		listener, err := net.Listen("tcp", "127.0.0.1:"+strings.TrimSpace(client.line()))
		check(t, err)
		defer listener.Close()
		return client.end()
	}
	takeOver(w.command(nil, python, "-c", script)).want(0, "failed\n")
	// On a busy host, the second SYN can come before the port is taken.
	control := takeOver(w.host(python, "-c", script))
	for tries := 1; tries < 10 && control.stdout == "failed\n"; tries++ {
		control = takeOver(w.host(python, "-c", script))
	}
	control.want(0, "connected\n")
}

func TestALinkInPlaceOfSharedMemoryLeadsNowhere(t *testing.T) {
	w := newWorld(t)
	python := program(t, "python3")
	secret := w.file("../victim/secret", "theirs")
	temporary := w.folder("../temporary")
	w.env = append(w.env, "TMPDIR="+temporary)
	const script = `
import os, sys
print(os.environ["TMPDIR"], flush=True)
for _ in sys.stdin:
    try: print(os.read(os.open("/dev/shm/secret", os.O_RDWR), 9), flush=True)
    except OSError: print("closed", flush=True)`
	agent := w.start(w.command(nil, python, "-c", script))
	folder := filepath.Dir(strings.TrimSpace(agent.line())) + "/shm"
	if mounts.present() {
		agent.send("\n").end().want(0, "closed\n")
		return
	}
	// As an agent could that is granted the caller's TMPDIR.
	w.file(folder+"/secret", "own")
	agent.send("\n").expect("b'own'")
	check(t, os.Remove(folder+"/secret"))
	check(t, os.Symlink(secret, folder+"/secret"))
	agent.send("\n").expect("closed")
	check(t, os.RemoveAll(folder))
	check(t, os.Symlink(filepath.Dir(secret), folder))
	agent.send("\n").end().want(0, "closed\n")
	contains(t, w.contents(secret), "theirs")
}

func TestSharedMemoryWorksAndIsTheSandboxsOwn(t *testing.T) {
	w := newWorld(t)
	python := program(t, "python3")
	const pool = `
import multiprocessing, multiprocessing.shared_memory as shared, os, _posixshmem
with multiprocessing.Pool(1) as pool: print(pool.map(abs, [-1]))
block = shared.SharedMemory(create=True, size=2)
block.buf[:] = b"hi"
print(os.read(_posixshmem.shm_open(block.name, os.O_RDONLY), 9))
block.unlink()`
	w.run(nil, python, "-c", pool).want(0, "[1]\nb'hi'\n")

	name := "/dev/shm/" + filepath.Base(w.root)
	w.file(name, "host")
	defer os.Remove(name)
	const reach = `
import os, sys
for path in sys.argv[1:]:
    try: print(os.read(os.open(path, os.O_RDWR), 9))
    except OSError: print("closed")`
	w.start(w.command(nil, python, "-c", "import os; os.open('"+name+"-theirs', os.O_RDWR | os.O_CREAT); print(flush=True); input()")).expect("")
	paths := []string{name, "/dev/shm/../.." + w.file("../secret", "secret"), name + "-theirs"}
	w.run(nil, append([]string{python, "-c", reach}, paths...)...).want(0, "closed\nclosed\nclosed\n")
	w.probes(nil, steps{"remove " + name, "ENOENT"})
	w.finish(w.host(python, append([]string{"-c", reach}, paths...)...)).want(0, "b'host'\nb'secret'\nclosed\n")
	w.run([]string{"--write", name}, python, "-c", reach, name).want(0, "b'host'\n")
}

func TestNewTerminalsWorkAndOthersStayClosed(t *testing.T) {
	w := newWorld(t)
	python := program(t, "python3")
	const own = `
import os
master, terminal = os.openpty()
name = os.ttyname(terminal)
for path in name, "/dev/fd/%d" % terminal:
    os.write(os.open(path, os.O_WRONLY | os.O_NOCTTY), b"x")
    print(os.read(master, 1))
os.closerange(3, 99)
print(name, flush=True)
try: os.open(input(), os.O_RDWR | os.O_NOCTTY)
except OSError as error: print(error.strerror)`
	agent := w.start(w.command(nil, python, "-c", own)).expect("b'x'", "b'x'")
	agent.line()
	// Without mounts this usually gets the number that the sandbox has just given up.
	master, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	check(t, err)
	defer unix.Close(master)
	check(t, unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	check(t, err)
	hosts := fmt.Sprint("/dev/pts/", number)
	agent.send(hosts+"\n").end().want(0, mounts.or("No such file or directory\n", "Permission denied\n"))

	const beside = `
import os, sys
own = os.openpty()
print(os.fstat(os.open(sys.argv[1], os.O_RDWR | os.O_NOCTTY)).st_dev == os.fstat(own[1]).st_dev)`
	w.finish(w.host(python, "-c", beside, hosts)).want(0, "True\n")
	if !mounts.present() {
		w.run(nil, python, "-c", beside, hosts).want(1, "").says("Permission denied")
	}
}

// A copy that the supervisor still had open would keep a terminal from hanging up, and a lock from being released.
func TestACloseRightAfterAnOpenTakesEffect(t *testing.T) {
	w := newWorld(t)
	const script = `
import fcntl, os, select
def hangs_up():
    master, slave = os.openpty()
    name = os.ttyname(slave)
    os.close(slave)
    poll = select.poll()
    poll.register(master, select.POLLHUP)
    os.close(os.open(name, os.O_RDWR | os.O_NOCTTY))
    events = poll.poll(0)
    os.close(master)
    return bool(events)
def unlocks():
    first, second = [os.open("/dev/shm/lock", os.O_RDWR | os.O_CREAT) for _ in range(2)]
    fcntl.flock(second, fcntl.LOCK_EX)
    os.close(second)
    try: return fcntl.flock(first, fcntl.LOCK_EX | fcntl.LOCK_NB) is None
    except BlockingIOError: return False
    finally: os.close(first)
for attempt in hangs_up, unlocks: print(sum(attempt() for _ in range(20)))`
	w.run(nil, program(t, "python3"), "-c", script).want(0, "20\n20\n")
}

// Programs wait for a server by looking for its socket's file.
func TestASocketIsTheSandboxsOwnAsSoonAsItsFileShows(t *testing.T) {
	w := newWorld(t)
	const script = `
import errno, os, socket
for kind in socket.SOCK_STREAM, socket.SOCK_DGRAM:
    errors = set()
    for i in range(10):
        name = f"{os.environ.get('TMPDIR', '/tmp')}/{kind}-{i}"
        client, server = socket.socket(socket.AF_UNIX, kind), socket.socket(socket.AF_UNIX, kind)
        if os.fork() == 0:
            server.bind(name)
            os._exit(0)
        while not os.path.exists(name): os.sched_yield()
        errors.add(errno.errorcode.get(client.connect_ex(name), "connected"))
        os.wait()
    print(*sorted(errors))`
	w.run(nil, program(t, "python3"), "-c", script).want(0, "ECONNREFUSED\nconnected\n")
}

func TestOnlyWhatCanBeReadCanBeWatched(t *testing.T) {
	w := newWorld(t)
	python := program(t, "python3")
	theirs := w.folder("../neighbour")
	w.link("link", theirs)
	const script = `
import ctypes, errno, os, sys
libc = ctypes.CDLL(None, use_errno=True)
for _ in range(200): os.close(libc.inotify_init())  # more than a user may have at once
other, watcher = libc.inotify_init(), os.dup(libc.inotify_init1(0))
for path in sys.argv[1:]:
    watch = libc.inotify_add_watch(watcher, path.encode(), 0x100)
    print("watching" if watch > 0 else errno.errorcode[ctypes.get_errno()])
os.mkdir("new")
os.rmdir("new")
print(os.read(watcher, 999)[16:19])`
	command := []string{python, "-c", script, ".", theirs, "link"}
	w.run(nil, command...).want(0, "watching\n"+absent+"\n"+absent+"\nb'new'\n")
	w.run([]string{"--read", theirs}, command...).want(0, "watching\nwatching\nwatching\nb'new'\n")

	// Root's supervisor could pass through this folder, and the command cannot.
	inner := w.folder("closed/inner")
	check(t, os.Chmod(w.path("closed"), 0))
	w.run(nil, python, "-c", script, ".", inner).want(0, "watching\nEACCES\nb'new'\n")
	check(t, os.Chmod(w.path("closed"), 0o700))
	w.run(nil, python, "-c", script, ".", inner).want(0, "watching\nwatching\nb'new'\n")
}

func TestAWatchGoesToTheInstanceThatTookADescriptorsNumber(t *testing.T) {
	w := newWorld(t)
	const script = `
import ctypes, os, sys
libc = ctypes.CDLL(None)
old, new = libc.inotify_init(), libc.inotify_init()
kept = os.dup(old)
for i in range(int(sys.argv[1])):
    os.makedirs(str(i), exist_ok=True)
    libc.inotify_add_watch(old, str(i).encode(), 0x100)
os.dup2(new, old)
print(libc.inotify_add_watch(old, b".", 0x100))`
	// Each instance numbers its watches from 1.
	w.run(nil, program(t, "python3"), "-c", script, "1").want(0, "1\n")
	if _, _, errno := unix.Syscall6(unix.SYS_KCMP, uintptr(os.Getpid()), uintptr(os.Getpid()), 0, 1, 1, 0); errno == 0 {
		w.run(nil, program(t, "python3"), "-c", script, "250").want(0, "1\n")
	}
}

func TestAProcessCanRescheduleItselfByItsID(t *testing.T) {
	w := newWorld(t)
	python := program(t, "python3")
	const script = `
import os, resource, sys
pid = int(sys.argv[1]) or os.getpid()
for change in (lambda: os.setpriority(os.PRIO_PROCESS, pid, 19), lambda: os.sched_setaffinity(pid, os.sched_getaffinity(0)),
        lambda: resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0))):
    try: print(change() is not False)
    except (PermissionError, ProcessLookupError): print(False)`
	other := w.neighbour().pid
	w.run(nil, python, "-c", script, "0").want(0, "True\nTrue\nTrue\n")
	w.run(nil, python, "-c", script, other).want(0, "False\nFalse\nFalse\n")
	w.finish(w.host(python, "-c", script, other)).want(0, "True\nTrue\nTrue\n")
}

func TestClosedSettingsLookAbsent(t *testing.T) {
	w := newWorld(t)
	access := []string{program(t, "python3"), "-c", "import os; print(os.access('../.npmrc', os.F_OK))"}
	w.file("../.npmrc", "token")
	w.run(nil, access...).want(0, "False\n")
	w.run([]string{"--read", "../.npmrc"}, access...).want(0, "True\n")

	// yarn opens this one, and cargo looks at that one, in each folder above the project.
	yarn, cargo := w.file("../.yarnrc", "token"), w.file("../.cargo/config.toml", "token")
	for _, flags := range [][]string{nil, {"--trace"}} {
		w.probes(flags, steps{"read " + yarn, "ENOENT", "stat " + cargo, "ENOENT", "write .yarnrc", "ok", "read .yarnrc", "written"})
	}
	w.probes([]string{"--read", yarn}, steps{"read " + yarn, "token", "stat " + cargo, "ENOENT"})
}

func TestEverydayProgramsNeedNoSetUp(t *testing.T) {
	w := newWorld(t)
	w.env = append(w.env, "SHELL=/bin/sh", "TMPDIR="+w.folder("../it's a"))
	w.file("pom.xml", "<project><modelVersion>4.0.0</modelVersion>"+
		"<groupId>a</groupId><artifactId>b</artifactId><version>1</version></project>")
	scripts := map[string]string{
		"zsh":   `zsh -c 'cat <<< works'`,
		"tmux":  `mkfifo line; tmux new -d 'tty > /dev/stderr && echo works > line'; cat line`,
		"gpg":   `mkdir -m 700 ~/.gnupg; gpg-connect-agent 'GETINFO version' /bye | grep -q OK && echo works`,
		"cargo": `cargo new --quiet fresh && echo works`,
		"java": `java -XshowSettings:properties -version 2> settings
			grep -qF "user.home = $HOME" settings && grep -qF "java.io.tmpdir = $TMPDIR" settings && echo works`,
	}
	if mounts.present() {
		delete(scripts, "java") // its home is the account's, and its /tmp the sandbox's own
	} else {
		scripts["mvn"] = `mvn --offline --batch-mode validate | grep -q '^.INFO. BUILD SUCCESS' && echo works`
	}
	for name, script := range scripts {
		program(t, name)
		if r := w.run(nil, "-c", script); strings.TrimSpace(r.stdout) != "works" {
			t.Errorf("%s: %v, %q, %s", name, r.state, r.stdout, r.stderr)
		}
	}
}
