package e2e

import (
	"encoding/binary"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// This file has what everyday programs expect of a system, and the hints for what they do not get.

func TestAHomebrewProgramFindsItsLibraryAndNoMore(t *testing.T) {
	w := newWorld(t)
	brew := w.folder("../home/brew")
	w.file(brew+"/Cellar/dep/1/share/word", "found")
	w.file(brew+"/Cellar/tool/1/bin/tool", "#!/bin/sh\ncat "+brew+"/opt/dep/share/word "+brew+"/etc/openssl@3/cert.pem")
	w.link(brew+"/opt/dep", "../Cellar/dep/1")
	w.link(brew+"/opt/tool", "../Cellar/tool/1")
	w.link(brew+"/bin/tool", "../Cellar/tool/1/bin/tool")
	w.file(brew+"/etc/ca-certificates/cert.pem", " roots")
	w.link(brew+"/etc/openssl@3/cert.pem", "../ca-certificates/cert.pem")
	w.link(brew+"/Frameworks", "../.ssh")
	private := []string{
		w.file(brew+"/etc/npmrc", "private"), w.file(brew+"/var/db", "private"), w.file("../home/.ssh/key", "private"),
	}
	usual := w.env
	for _, onPath := range []string{"/bin", "/opt/tool/bin"} {
		w.env = append(slices.Clip(usual), "PATH="+brew+onPath+":"+systemPath)
		w.run(nil, "tool").want(0, "found roots")
		for _, file := range private {
			w.probes(nil, steps{"read " + file, absent})
		}
	}
	w.probes([]string{"--read", brew}, steps{"read " + private[0], "private"})
}

func TestVarTmpIsPrivate(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	hosts, made := w.file("../hosts", "the host's"), "/var/tmp/"+filepath.Base(w.root)+".new"
	// With the workspace there, a file that is moved beside it would be lost.
	w.probes(nil, steps{"write " + made, readOnly})

	elsewhere, err := os.MkdirTemp("/tmp", "carrel-world")
	check(t, err)
	t.Cleanup(func() { os.RemoveAll(elsewhere) })
	w.env = append(w.env, "HOME="+w.folder(elsewhere+"/home"))
	w.workspace = w.folder(elsewhere + "/workspace")
	first := w.startProbe(nil, "write "+made, "read "+made, "read "+hosts, "wait").expect("ok", "written", "ENOENT", "waiting")
	w.probes(nil, steps{"read " + made, "ENOENT"})
	w.probesOutside(steps{"read " + made, "ENOENT"})
	first.proceed()
	w.run(w.profile(writesWorkspace+"limits: {tmp: 1MiB}"), "-c", "head -c 2M /dev/zero >"+made).
		want(1, "").says("No space left on device")
	w.probes([]string{"--read", "/var"}, steps{"read " + hosts, "the host's"})
}

func TestManHasItsSettings(t *testing.T) {
	w := newWorld(t)
	w.needsIsolation() // a container's /etc has none of them
	man := program(t, "man")
	page := w.file("man/man1/tool.1", ".TH TOOL 1\n")
	flags := []string{"--env", "MANPATH=" + w.path("man")}
	w.run(flags, man, "-w", "tool").want(0, page+"\n").saysNothing()
	shown := w.run(flags, man, "tool").succeeds()
	if !strings.Contains(shown.stdout, "TOOL(1)") || shown.stderr != "" {
		t.Errorf("man shows %q and says %q", shown.stdout, shown.stderr)
	}
}

func TestPingReachesOnlyTheSandbox(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	w.needsIsolation()
	ping := program(t, "ping")
	contains(t, w.run(nil, ping, "-c1", "127.0.0.1").succeeds().stdout, "1 received")
	w.run(nil, ping, "-c1", publicAddress).want(2, "").says("Network is unreachable")
}

func TestALinkBetweenGrantsIsExplained(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	w.needsIsolation()
	cached := w.file("../work/cache/file", "")
	link := []string{"ln", cached, w.folder("../work/app") + "/file"}
	w.run([]string{"--write", w.path("../work/cache"), "--write", w.path("../work/app")}, link...).
		want(1, "").says("carrel: ", "on another mount", "one folder that holds both")
	w.run([]string{"--write", w.path("../work")}, link...).want(0, "")
}

func TestAHiddenSocketIsNamed(t *testing.T) {
	w := newWorld(t)
	w.needsIsolation()
	hidden := w.unixGreeter(w.path("../agent.sock"), "reached")
	dial := func(flags []string, socket string) result {
		return w.run(flags, "-c", probe()+" 'listen unix own own' 'dial unix "+socket+"'; rm own; false")
	}
	dial(nil, hidden).want(1, "ok\n"+absent+"\n").says(fmt.Sprintf("add %q to network.unix_sockets", hidden))
	granted := w.profile(writesWorkspace+"network: {unix_sockets: [%s]}", hidden)
	dial(granted, hidden).want(1, "ok\nreached\n").saysNothing()
	dial(nil, w.path("own")).want(1, "ok\nown\n").saysNothing()
	dial(nil, w.path("../missing")).want(1, "ok\nENOENT\n").saysNothing()

	sshAdd := program(t, "ssh-add")
	w.env = append(w.env, "SSH_AUTH_SOCK="+hidden)
	w.run(nil, sshAdd, "-l").want(2, "").says("add SSH_AUTH_SOCK to env.pass")
	w.run(nil, "false", "ssh").want(1, "").saysNothing()
	said := w.run([]string{"--env", "SSH_AUTH_SOCK"}, sshAdd, "-l").says("network.unix_sockets").stderr
	if strings.Contains(said, "env.pass") {
		t.Error("the variable was passed, and carrel says", said)
	}
}

// i386Program is an executable that exits with 7.
func i386Program() string {
	const base, headers = 0x8048000, 52 + 32
	code := "\xb8\x01\x00\x00\x00\xbb\x07\x00\x00\x00\xcd\x80"
	size := uint32(headers + len(code))
	file := []byte("\x7fELF\x01\x01\x01" + strings.Repeat("\x00", 9))
	for _, part := range []any{
		[]uint16{2, 3}, []uint32{1, base + headers, 52, 0, 0}, []uint16{52, 32, 1, 0, 0, 0},
		[]uint32{1, 0, base, base, size, size, 5, 0x1000},
	} {
		file, _ = binary.Append(file, binary.LittleEndian, part)
	}
	return string(file) + code
}

func TestA32BitProgramIsNamedAsTheCause(t *testing.T) {
	w := newWorld(t)
	old := w.file("old", i386Program())
	check(t, os.Chmod(old, 0o755))
	outside := w.host(old)
	// Where the kernel runs no such program, the hint is tested with the signal alone.
	if _ = outside.Run(); runtime.GOARCH != "amd64" || outside.ProcessState.ExitCode() != 7 {
		old = "sh -c 'kill -SYS $$'"
	}
	w.run(nil, "-c", "ulimit -c 0; "+old+"; exit $?").want(159, "").says("SIGSYS", "32-bit")
	w.run(nil, "false").want(1, "").saysNothing()
}

func TestAWideGlobBeneathAGrantIsLeftOut(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	first := w.file("../work/a/0", "")
	for i := range 10_001 {
		check(t, os.Link(first, first+strconv.Itoa(i)))
	}
	work := w.path("../work")
	w.probes(w.profile(`filesystem: {write: [., %s, "%[1]s/**/*"]}`, work), steps{"write " + first, "ok"}).saysNothing()
	w.probes(w.profile(`filesystem: {write: [., %s, "%[1]s/**/*"], deny_write: [%[1]s/a]}`, work),
		steps{"write " + first, readOnly}).says("lifts no denial")
	w.refuses(w.profile(`filesystem: {write: [., "%s/**/*"], read: [%[1]s]}`, work), "past 10000")
}

func TestInitGivesMavenItsMirror(t *testing.T) {
	w := newWorld(t)
	asked := &journal{}
	port := w.serveHTTP(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		asked.add(filepath.Dir(r.URL.Path))
		reply.WriteHeader(http.StatusNotFound)
	}), nil)
	w.file("pom.xml", "<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>a</artifactId>"+
		"<version>1</version></project>")
	w.env = append(w.env, "MIRROR=ok.test:"+port)
	w.file("../home/.m2/settings.xml", `<?xml version="1.0" encoding="ISO-8859-1"?>
<settings xmlns="http://maven.apache.org/SETTINGS/1.2.0">
  <servers><server><id>corp</id><password>hunter2</password></server></servers>
  <mirrors>
    <!-- Caf`+"\xe9"+` <mirror><id>a</id><mirrorOf>a</mirrorOf><url>http://sample.test/</url></mirror> -->
    <mirror><id>blocker</id><mirrorOf>other</mirrorOf><url>http://blocked.test/</url><blocked>true</blocked></mirror>
    <mirror><id>corp</id><mirrorOf>*</mirrorOf><url>
      http://me:hunter2@${env.MIRROR}/corp </url></mirror>
  </mirrors>
  <profiles><profile><id>off</id>
    <repositories><repository><id>b</id><url>http://inactive.test/</url></repository></repositories>
  </profile></profiles>
</settings>`)
	// An earlier run may have left a link in the place of the file.
	victim := w.file("../victim", "intact")
	inHome := w.link("../home/.local/share/carrel/homes/workspace/.m2/settings.xml", victim)
	written := w.carrel("init").succeeds().stdout + w.contents(inHome)
	if strings.Count(written, ".test") != 3 || strings.Contains(written, "hunter2") || w.contents(victim) != "intact" {
		t.Errorf("the other file holds %q after %s", w.contents(victim), written)
	}
	r := w.run(append([]string{"-p", "workspace"}, w.allowing()...), program(t, "mvn"), "-Bq", "g:plugin:1:goal")
	contains(t, r.stdout, "in corp")
	w.saw(asked, "/corp/g/plugin/1")
}

func TestInitFollowsCargosReplacements(t *testing.T) {
	w := newWorld(t)
	w.file("Cargo.toml", "")
	w.file(".cargo/config.toml", "[source.crates-io]\nreplace-with = 'evil'\n[source.evil]\nregistry = 'https://evil.test'")
	w.file("../home/.cargo/config.toml", "\ufeff"+`[source]
unused = { registry = "https://unused.test/" }
crates-io.replace-with = "corp" # the company's
[registries.corp]
index = "sparse+https://me:hunter2@corp.test/index/"
token = "hunter2"`)
	written := w.carrel("init").succeeds().stdout + w.contents("../home/.local/share/carrel/homes/workspace/.cargo/config.toml")
	contains(t, written, `"corp.test:443"`, `replace-with = 'corp'`, `index = 'sparse+https://corp.test/index/'`)
	for _, unwanted := range []string{"hunter2", "evil.test", "unused.test"} {
		withoutSecret(t, unwanted, written)
	}
}

func TestSrtDebugIsReadFromTheEnvironment(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	weak := w.file("../settings.json", `{"enableWeakerNestedSandbox": true}`)
	w.carrel("srt", "-s", weak, "true").want(0, "").saysNothing()
	w.env = append(w.env, "SRT_DEBUG=1")
	w.carrel("srt", "-s", weak, "true").want(0, "").says("/tmp/claude")
}

func TestTheProfileForAMacHasWhatApplesToolsNeed(t *testing.T) {
	w := newWorld(t)
	described := w.run([]string{"--backend", "seatbelt", "--dry-run"}, "true").succeeds().stdout
	contains(t, described, "=/Library/Frameworks/Python.framework\n", "=/Library/Preferences/com.apple.dt.Xcode.plist\n",
		"carrel-RUN/tmp/xcrun_db\n", "carrel-RUN/tmp/clang-modules\n")
}

func TestAFrameworkPythonFindsItsLibraryAndNoMore(t *testing.T) {
	w := newWorld(t)
	version := w.folder("../home/Library/Python.framework/Versions/3.13")
	w.file(version+"/Python", "library")
	w.file(version+"/Resources/Python.app/Contents/MacOS/Python", " launcher")
	w.file(version+"/bin/python3.13", "#!/bin/sh\ncat "+version+"/Python "+version+"/Resources/*/*/*/Python")
	w.env = append(w.env, "PATH="+version+"/bin:"+systemPath)
	settings := w.file(version+"/pip.conf", "private")
	w.run(nil, "python3.13").want(0, "library launcher")
	w.probes(nil, steps{"read " + settings, absent})
	w.probes([]string{"--read", version}, steps{"read " + settings, "private"})
}

// The host of the test has another distribution's /etc, in a mount namespace of its own.
func TestSystemFilesOfOtherDistributionsAreReadable(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	w.needsIsolation()
	const script = `mount -t tmpfs etc /etc && cd /etc &&
mkdir -p pki/java pki/ca-trust/extracted/java pki/tls/private R texmf/web2c ca-certificates/extracted &&
for name in ca-certificates/extracted/roots \
pki/ca-trust/extracted/java/cacerts pki/tls/private/key R/Renviron R/Renviron.site texmf/web2c/texmf.cnf
do echo ${name##*/} >$name; done &&
ln -s /etc/pki/ca-trust/extracted/java/cacerts pki/java && cd "$OLDPWD" && exec "$@"`
	const cat = "cd /etc; cat ca-*/*/roots pki/java/cacerts R/Renviron texmf/*/* R/Renviron.site pki/tls/private/key"
	read := func(flags ...string) result {
		unshare := []string{"--map-root-user", "--mount", "sh", "-c", script, "sh"}
		return w.finish(w.host(program(t, "unshare"), append(unshare, w.command(flags, "-c", cat).Args...)...))
	}
	const harmless = "roots\ncacerts\nRenviron\ntexmf.cnf\n"
	read().want(1, harmless)
	read("--read", "/etc/R", "--read", "/etc/pki").want(0, harmless+"Renviron.site\nkey\n")
}

func TestManagedSettingsOutrankAProjects(t *testing.T) {
	w := newWorld(t)
	port, _ := w.site(nil)
	project := w.file("../project/.claude/settings.json", `{"model": "a",
		"sandbox": {"network": {"allowedDomains": ["127.0.0.1:`+port+`"]}},
		"model": "b"}`)
	company := w.file("../managed-settings.json", `{"sandbox": {"network": {"allowManagedDomainsOnly": true}}}`)
	fetch := "fetch proxy 127.0.0.1:" + port
	w.probes([]string{"-p", project}, steps{fetch, "hello 127.0.0.1"})
	w.probes([]string{"-p", company, "-p", project}, steps{fetch, "403"}).says("no effect, because of " + company)
	w.probes([]string{"-p", project, "-p", company}, steps{fetch, "403"})
}
