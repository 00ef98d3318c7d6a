package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/hostcheck"
)

const nests = "nested: true\n"

// freshProc is what an inner sandbox needs to have a /proc of its own.
var freshProc = feature{"a /proc that can be mounted anew", []string{"native-weak", "landlock", "seatbelt"}}

// unshared runs the probe with every capability, in namespaces that it made. Descriptor 5 is the workspace, opened before.
func (w *world) unshared(flags []string, s steps) {
	w.Helper()
	start := []string{"sh", "-c", `exec "$@" 5<.`, "sh", program(w.T, "unshare"), "--map-root-user", "--mount", "--pid", "--net", "--cgroup", "--fork", probe()}
	w.run(flags, append(start, s.verbs()...)...).gives(s)
}

// inner is the command line of a carrel that runs inside another.
func inner(flags ...string) []string {
	return slices.Concat([]string{carrel(), "run", "--read", probe(), "--weak"}, flags)
}

func TestCarrelInsideCarrel(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	port, hosts := w.site(nil)
	w.file("secret", "secret")
	outside, docs := w.file("../outside/file", "unlisted"), w.file("../docs/file", "docs")
	w.file("wide.yaml", fmt.Sprintf("filesystem: {write: [., ../docs], read: [/]}\nnetwork: {allow: ['ok.test:%s', 'other.test:%[1]s']}", port))
	w.file("narrow.yaml", "filesystem: {read: [.]}")
	outer := append(w.allowing(port), "--read", carrel(), "--read", w.path("../docs"))
	w.run(outer, inner("--weak=false", "true")...).want(125, "").says("nested: true")

	outer = append(outer, w.profile(nests+"filesystem: {deny_read: [secret]}")...)
	url := func(host string) string { return "http://" + host + ":" + port }
	curl := program(t, "curl") + " -sf"
	for _, name := range []string{"native", "bwrap"} {
		if name == "bwrap" && !freshProc.present() {
			continue
		}
		within := func(profile, script string) result {
			return w.run(outer, inner("--backend", name, "-p", profile, "-c", script)...)
		}
		within("./wide.yaml", fmt.Sprintf("%[1]s %[2]s; %[1]s --noproxy '*' %[2]s; %[1]s %[3]s || echo ' refused'; %[4]s 'read secret' 'read %[5]s' 'write %[6]s' 'write new'",
			curl, url("ok.test"), url("other.test"), probe(), outside, docs)).want(0, "hello ok.testhello ok.test refused\nEACCES\nENOENT\nEROFS\nok\n")
		within("./narrow.yaml", fmt.Sprintf("%s %s || echo refused; %s 'read %s' 'write new'", curl, url("ok.test"), probe(), docs)).want(0, "refused\nENOENT\nEROFS\n")
	}
	w.saw(hosts, "ok.test")
}

func TestThreeCarrelsDeep(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	profile := w.file("../nests.yaml", nests+"filesystem: {write: [.], read: ['"+carrel()+"']}")
	flags := []string{"-p", profile, "--read", profile}
	// Only the outer /proc is writable for root, and the weak backend passes that on.
	w.run(flags, slices.Concat(inner("-p", profile), inner("echo", "deep"))...).want(0, "deep\n")
}

func TestWallsHoldAgainstInnerNamespaces(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	for _, name := range []string{"secret", "fixed", "free", "deep/key", "closed/key", "../docs/file", "../cache/file"} {
		w.file(name, "host's")
	}
	w.link("link", "fixed")
	docs, cache := w.path("../docs"), w.path("../cache")
	flags := w.profile(nests + "filesystem: {write: [.], read: [../docs], overlay: [../cache], deny_read: [secret, deep/key, closed], deny_write: [link]}")
	w.unshared(flags, steps{
		"mkdir /tmp/own", "ok", "mount tmpfs /tmp/own", "ok", "unmount /tmp/own", "ok",
		"unmount secret", "EINVAL", "unmount closed", "EINVAL", "unmount fixed", "EINVAL", "unmount " + cache, "EINVAL", "unmount /", "EINVAL", "unmount /proc", "EINVAL",
		"bind . /tmp/own", "EINVAL", "unseal fixed", "EPERM", "unseal " + docs, "EPERM", "unseal closed", "EPERM",
		"bind " + docs + " /tmp/own", "ok", "unseal /tmp/own", "EPERM", "write /tmp/own/file", "EROFS",
		"read secret", "EACCES", "read closed/key", "ENOENT", "write fixed", "EROFS", "write " + cache + "/file", "ok",
		"dial tcp 127.0.0.1:" + w.greeter("reached"), "ENETUNREACH",
		// Whoever mounts the cgroups can change them.
		"mount cgroup2 /tmp/own", "EPERM", "fsmount cgroup2", "EPERM", "mount sysfs /tmp/own", "EPERM",
		fmt.Sprint("syscall ", unix.SYS_UNSHARE, " ", unix.CLONE_NEWNS|0x100000), "EINVAL", // UNSHARE_EMPTY_MNTNS
	})
	w.unshared(flags, steps{
		"leave 5", "ok", "remove free", "ok", "read secret", "EACCES",
		"remove fixed", "EBUSY", "remove link", "EBUSY", "rename secret moved", "EBUSY", "rename closed moved", "EBUSY", "rename deep moved", "EBUSY",
	})
	// Without trapped writes the command is under another filter.
	w.unshared(w.profile(nests+"trace: false\nfilesystem: {write: [.]}"), steps{"mkdir /tmp/own", "ok", "mount cgroup2 /tmp/own", "EPERM"})
	w.probesOutside(steps{"read fixed", "host's", "read " + cache + "/file", "host's"})
	w.run(nil, program(t, "unshare"), "--user", "true").want(1, "").says("Operation not permitted")
}

// The files are only opened, and each chmod is to the mode that the file has.
func TestNestedLeavesTheKernelsSettingsClosed(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	const setting = "/sys/kernel/core_pattern"
	flags, write, chmod, anew := w.profile(nests+writesWorkspace), "EACCES", "EPERM", freshProc.or("ok", "EPERM")
	if hostcheck.OwnsProc() {
		write, chmod, anew = "EROFS", "EROFS", "EPERM"
	}
	s := steps{
		"open /proc/self/oom_score_adj w", "ok", "open /proc" + setting + " w", write, "chmod /proc/uptime 0444", chmod,
		"mkdir /tmp/proc", "ok", "bind /proc /tmp/proc", "EINVAL", "fsmount proc", anew, "mount proc /tmp/proc", freshProc.or("ok", "EPERM"),
	}
	if freshProc.present() {
		s = append(s, "read /tmp/proc/1/comm", "probe", "unseal /tmp/proc", anew, "open /tmp/proc"+setting+" w", write, "chmod /tmp/proc/uptime 0444", chmod)
	}
	w.unshared(flags, s)
}

func TestBubblewrapInside(t *testing.T) {
	w := newWorld(t)
	w.needs(freshProc)
	flags := w.profile(nests + writesWorkspace)
	command := []string{program(t, "bwrap"), "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", probe(), "read /proc/1/comm", "write file"}
	w.run(flags, command...).want(0, "bwrap\nEROFS\n")
	w.run(append(flags, "--trace"), command...).want(0, "bwrap\nEROFS\n")
	w.run(nil, command...).want(1, "").says("namespace")
}

func TestChromiumsOwnSandboxInside(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	port, _ := w.site(nil)
	command := []string{program(t, "chromium"), "--headless", "--disable-gpu", "--disable-background-networking", "--dump-dom", "http://ok.test:" + port}
	if os.Getuid() == 0 { // Chromium will not sandbox uid 0
		command = append([]string{program(t, "unshare"), "--map-user=1000", "--map-group=1000"}, command...)
	}
	flags := append(w.allowing(port), "-p", "chromium")
	contains(t, w.run(append(flags, w.profile(nests)...), command...).succeeds().stdout, "hello ok.test")
}

func TestNestedEndsWhenADeniedFileIsReplaced(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	w.file("secret", "old")
	w.file(".envrc", "old")
	flags := w.profile(nests + "filesystem: {write: [.], deny_read: [secret]}")
	running := w.startProbe(flags, "wait").expect("waiting")
	check(t, os.Rename(w.file("next", "new"), w.path("secret")))
	_, _ = running.output.ReadString('\n') // until the command is killed
	running.end().want(125, "").says(w.path("secret"), "cannot be denied anew")

	running = w.startProbe(flags, "wait").expect("waiting")
	check(t, os.Rename(w.file("next", "newer"), w.path(".envrc")))
	running.proceed().end().want(0, "").says(w.path(".envrc"))
}

// Nested does without Landlock, which otherwise sees to this.
func TestNestedCannotReopenAPassedFileForMore(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	flags := w.profile(nests + writesWorkspace)
	input, output, fifo := w.file("../input", "kept"), w.file("../output", "earlier\n"), w.path("../fifo")
	w.finish(w.shell(flags, "inside sh -c 'cat; $0 \"write /proc/self/fd/0\" \"chmod /proc/self/fd/0 0\" >/dev/null' $probe <"+input)).want(0, "kept")
	w.finish(w.shell(flags, "inside $probe 'readlink /proc/self/fd/1' >>"+output)).succeeds()
	w.probesOutside(steps{"read " + input, "kept"})
	contains(t, w.contents(output), "earlier\npipe:")

	check(t, unix.Mkfifo(fifo, 0o600))
	// A pipe stands in for a FIFO and a device too.
	script := "echo x >" + fifo + " & exec 7<" + fifo + "; wait; inside $probe 'readlink /proc/self/fd/0' <&7; inside $probe 'readlink /proc/self/fd/0' </dev/zero"
	if got := w.finish(w.shell(flags, script)).succeeds().stdout; strings.Count(got, "pipe:") != 2 {
		t.Error("the command holds", got)
	}
}

func TestNestedSaysWhatItLoses(t *testing.T) {
	w := newWorld(t)
	flags := w.profile(nests + writesWorkspace)
	w.refuses(append(flags, "--backend", "seatbelt", "--dry-run"), "Seatbelt does not nest")
	if !mounts.present() {
		w.refuses(flags, "backend cannot", "remove `nested`")
		return
	}
	const loss = "with nested, a host socket inside a granted folder is reachable"
	contains(t, w.run(append(flags, "--dry-run"), "true").succeeds().stdout, loss)
	w.probes(flags, steps{"dial unix " + w.unixGreeter(w.path("socket"), "reached"), "reached"})
	if plain := w.run([]string{"--dry-run"}, "true").succeeds().stdout; strings.Contains(plain, "nested") {
		t.Error("without nested, it says", plain)
	}
}

func TestGrantAPathWithNested(t *testing.T) {
	w, name := newWorld(t), newName()
	w.needs(mounts)
	docs, out, key := w.file("../docs/file", "text"), w.folder("../out"), w.file("../vault/key", "secret")
	flags := w.profile(nests+"filesystem: {write: [.], deny_read: [%s]}", key)
	agent := w.startProbe(named(name, flags), "wait", "read "+docs, "write "+docs, "write "+out+"/file", "read "+key).expect("waiting")
	w.carrel("grant", name, "--read", "../docs", "--write", out).want(0, "")
	w.carrel("grant", name, "--write", "../vault").want(125, "").says("holds a denied path")
	agent.proceed().expect("text", "EROFS", "ok", "ENOENT").end().succeeds()
}
