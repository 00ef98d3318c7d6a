package e2e

import (
	"os"
	"testing"

	"github.com/carrel-sandbox/carrel/internal/linux/landlock"
)

func TestAbstractSocketsAreApart(t *testing.T) {
	w := newWorld(t)
	abstract := w.unixGreeter("@"+w.root, "host")
	w.probesOutside(steps{"dial unix " + abstract, "host"})
	w.probes(nil, steps{"dial unix " + abstract, "ECONNREFUSED", "listen unix " + abstract + "-own own", "ok", "dial unix " + abstract + "-own", "own"})
}

func TestASocketInAGrantedFolderIsClosed(t *testing.T) {
	w := newWorld(t)
	needsSocketRules(w)
	read, written := w.unixGreeter(w.folder("../run")+"/socket", "read"), w.unixGreeter(w.path("socket"), "written")
	w.probes([]string{"--read", "../run"}, steps{"stat " + read, "ok", "dial unix " + read, "EACCES", "dial unix " + written, "EACCES"})
	w.probes(w.profile("filesystem: {write: [.], read: [../run]}\nnetwork: {unix_sockets: [socket]}"), steps{"dial unix " + read, "EACCES", "dial unix " + written, "written"})
}

// A filter makes the kernel look to carrel as one booted with ipv6.disable=1.
func TestTheFirstActIsARequestWithoutIPv6(t *testing.T) {
	w := newWorld(t)
	port, _ := w.site(nil)
	flags := append(w.allowing(port), "--allow", "localhost:"+w.greeter("local"), "--allow", "*:"+w.freePort())
	for i := range 100 {
		attempt := steps{"fetch " + routes[i%len(routes)] + " ok.test:" + port, "hello ok.test", "socket 10 1 0", "EAFNOSUPPORT"}
		cmd := w.command(flags, append([]string{probe()}, attempt.verbs()...)...)
		w.finish(w.host(probe(), append([]string{"without ipv6"}, cmd.Args...)...)).gives(attempt)
	}
}

func TestSSHStartsWithRootsSettings(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	ssh := program(t, "ssh")
	if os.Getuid() != 0 {
		w.run([]string{"--read", "/etc/ssh"}, ssh, "-G", "ok.test").succeeds()
		return
	}
	// Only root can make a file of root's, so it drops to the ordinary user itself.
	w.needsIsolation()
	w.file("../ssh/ssh_config", "Include /etc/ssh/ssh_config.d/*.conf\n")
	w.file("../ssh/ssh_config.d/corp.conf", "Port 2222\n")
	check(t, os.Chmod(w.root, 0o755))
	script := `mount --bind ../ssh /etc/ssh && exec setpriv --reuid 54321 --regid 54321 --clear-groups "$@"`
	cmd := w.command([]string{"--read", "/etc/ssh"}, ssh, "-G", "ok.test")
	contains(t, w.finish(w.host("unshare", append([]string{"--mount", "sh", "-c", script, "sh"}, cmd.Args...)...)).succeeds().stdout, "port 2222")
}

func TestAHostSocketCannotBePassedOffAsOnesOwn(t *testing.T) {
	w := newWorld(t)
	if mounts.present() {
		needsSocketRules(w)
	}
	w.unixGreeter(w.path("host"), "reached")
	const race = `
import os, socket, contextlib
if (swapper := os.fork()) == 0:
    while True:
        os.symlink("host", "link")
        os.rename("link", "own")
        with contextlib.suppress(OSError): os.unlink("own")
for _ in range(200):
    with contextlib.suppress(OSError): socket.socket(socket.AF_UNIX).bind("own")
os.kill(swapper, 9)
print(socket.socket(socket.AF_UNIX).connect_ex("host"))`
	python := program(t, "python3")
	w.run(nil, python, "-c", race).want(0, "13\n")
	_ = os.Remove(w.path("link"))
	w.run(w.profile(writesWorkspace+"network: {unix_sockets: [host]}"), python, "-c", race).want(0, "0\n")
}

// needsSocketRules skips a test unless Landlock can close a Unix socket by its path.
func needsSocketRules(w *world) {
	if landlock.Version() < landlock.Sockets {
		lacks(w.T, "Landlock ABI 9")
	}
}
