package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestTenAgentsAreApart(t *testing.T) {
	w := newWorld(t)
	key := w.file("../home/.ssh/id_ed25519", "private key")
	notes := func(i int) string { return w.path(fmt.Sprintf("../agents/%d/notes", i%10)) }
	var agents []*running
	for i := range 10 {
		w.file(notes(i), fmt.Sprint("of ", i))
	}
	for i := range 10 {
		flags := w.profile("workdir: ../agents/%d\n%s", i, writesWorkspace)
		agents = append(agents, w.startProbe(flags, "wait", "read notes", "write new", "read "+notes(i+1),
			"list "+strings.TrimSuffix(notes(i+1), "/notes"), "write "+notes(i+1), "read "+key, "list "+w.home+"/.ssh"))
	}
	for _, agent := range agents {
		agent.expect("waiting")
	}
	for i, agent := range agents {
		agent.proceed().expect(fmt.Sprint("of ", i), "ok", absent, absent, absent, absent, absent).end().want(0, "")
		contains(t, w.contents(fmt.Sprintf("../agents/%d/new", i)), "written")
	}
	w.probes([]string{"--read", "../agents", "--read", "~/.ssh"}, steps{"read " + notes(1), "of 1", "read " + key, "private key"})
}

func TestReadGrantsCannotBeChanged(t *testing.T) {
	w := newWorld(t)
	w.file("../docs/a", "text")
	attempts := func(outcome string) steps {
		return steps{
			"read ../docs/a", "text", "write ../docs/a", outcome, "truncate ../docs/a", outcome, "write ../docs/new", outcome,
			"mkdir ../docs/sub", outcome, "rename ../docs/a ../docs/b", outcome,
		}
	}
	w.probes([]string{"--read", "../docs"}, attempts(readOnly))
	w.probes([]string{"--write", "../docs"}, attempts("ok"))
}

func TestUngrantedWritesFail(t *testing.T) {
	w := newWorld(t)
	for _, path := range []string{"/new", "/etc/new", mounts.or("/usr/new", "/var/new"), "/dev/new", "../new"} {
		w.probes(nil, steps{"write " + path, readOnly})
	}
	w.probes([]string{"--write", w.folder("../granted")}, steps{"write ../granted/new", "ok"})
}

func TestTheSystemListLeavesSecretsOut(t *testing.T) {
	w := newWorld(t)
	w.probes(nil, steps{"read /etc/shadow", absent, "list /var/log", absent, "open /etc/passwd r", "ok", "open /bin/sh r", "ok"})
	w.probes(w.profile("filesystem: {system: false, write: [.]}"), steps{"open /bin/sh r", absent, "write new", "ok"})
}

func TestTheDeepestRuleWinsInAnyOrder(t *testing.T) {
	w := newWorld(t)
	w.needs(denialsInGrants)
	for _, folder := range []string{".", "a", "a/b", "a/b/c", "a/b/c/d"} {
		w.file(folder+"/f", folder)
	}
	keys := []string{"deny_read: [a, a/b/c/d]", "read: [a/b]", "write: [a/b/c, .]"}
	for range 2 {
		w.probes(w.profile("filesystem: {%s}", strings.Join(keys, ", ")), steps{
			"read f", ".", "list a", denied, "read a/f", "ENOENT", "write a/new", "EROFS",
			"read a/b/f", "a/b", "write a/b/new", "EROFS", "read a/b/c/f", "a/b/c", "write a/b/c/new", "ok",
			"list a/b/c/d", denied, "read a/b/c/d/f", "ENOENT",
		})
		slices.Reverse(keys)
	}
	w.probes(w.profile("filesystem: {write: [., a], read: [f], deny_read: [a]}"), steps{"list a", denied, "write f", "ok"})
}

func TestADeniedFileStaysDenied(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	w.file("a/b/secret", "hidden")
	w.file("a/b/locked", "shown")
	w.file("a/b/plain", "x")
	w.folder("other")
	flags := w.profile("filesystem: {write: [.], deny_read: [a/b/secret], deny_write: [a/b/locked]}")
	for range 2 {
		w.probes(flags, steps{
			"read a/b/secret", denied, "write a/b/secret", denied, "chmod a/b/secret 0777", "EROFS", "remove a/b/secret", "EBUSY",
			"rename a/b/secret free", "EBUSY", "rename a/b/plain a/b/secret", "EBUSY", "link a/b/secret free", "EXDEV",
			"rename a/b a/c", "EBUSY", "rename a c", "EBUSY",
			"read a/b/locked", "shown", "write a/b/locked", "EROFS", "rename a/b/locked free", "EBUSY", "link a/b/locked free", "EXDEV",
			"rename a/b/plain other/plain", "ok", "rename other a/b/other", "ok",
			"rename a/b/other other", "ok", "rename other/plain a/b/plain", "ok",
		})
	}
	w.probes(nil, steps{"read a/b/secret", "hidden", "link a/b/secret free", "ok", "write a/b/locked", "ok", "rename a c", "ok"})
	w.probes(w.profile("filesystem: {write: [.], deny_read: [c/b/secret]}"), steps{"read free", "hidden"}).says("c/b/secret has other hard links")
}

func TestADenialIsLaidAgain(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	log := w.path("../log")
	w.file("a/secret", "old")
	w.file("a/locked", "old")
	w.file("a/folder/secret", "old")
	flags := w.profile("log: %s\nfilesystem: {write: [.], deny_write: [a/locked], deny_read: [a/secret, a/folder, {path: late, optional: true}]}", log)
	replace := func(name string) { check(t, os.Rename(w.file("../new", "new"), w.path(name))) }
	for _, change := range []struct {
		path string
		make func()
		then steps
	}{
		{"a/secret", func() { replace("a/secret") }, steps{"read a/secret", denied}},
		{"a/locked", func() { replace("a/locked") }, steps{"read a/locked", "new", "write a/locked", "EROFS"}},
		{"a/secret", func() {
			check(t, os.Rename(w.path("a/secret"), w.path("a/secret~")))
			w.file("a/secret", "new")
		}, steps{"read a/secret", denied, "read a/secret~", denied}},
		{"a/folder", func() {
			check(t, os.RemoveAll(w.path("a/folder")))
			w.file("a/folder/secret", "new")
		}, steps{"list a/folder", denied}},
		{"a/secret", func() {
			check(t, os.Rename(w.path("a"), w.path("old")))
			w.file("a/secret", "new")
		}, steps{"read a/secret", denied}},
		{"late", func() { w.file("late", "new") }, steps{"read late", denied}},
	} {
		w.file("a/locked", "old")
		w.folder("a/folder")
		w.file(log, "")
		agent := w.startProbe(flags, append([]string{"wait"}, change.then.verbs()...)...).expect("waiting")
		change.make()
		w.eventually("the rule laid again", func() bool {
			return strings.Contains(w.contents(log), `"kind":"protect","target":"`+w.path(change.path))
		})
		if r := agent.proceed().end().gives(change.then); change.path == "late" {
			r.says(w.path("late") + " appeared during the run")
		}
	}
}

// Out of sight of its guard, a denied file would be bare once the host replaced it.
func TestTheGuardCannotBeShakenOff(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	w.workspace = w.folder("../home/agents/alice")
	secret, log := w.file("../home/agents/alice/secret", "old"), w.file("../log", "")
	flags := w.profile("log: %s\nfilesystem: {write: [.], deny_read: [secret]}", log)
	agent := w.startProbe(flags, "rename "+w.home+"/agents "+w.home+"/moved", "chmod .. 0", "wait", "read secret").expect("EBUSY", "ok", "waiting")
	check(t, os.Rename(w.file("../new", "new"), secret))
	w.eventually("the guard act", func() bool {
		// For an ordinary user the remount fails, which ends the run.
		return strings.Contains(w.contents(log), `"kind":"protect"`) || strings.Contains(w.contents(log), `"kind":"exit"`)
	})
	if os.Getuid() == 0 {
		agent.proceed().expect(denied)
	} else {
		agent.end().want(125, "").says("the command was killed", w.workspace)
	}
}

func TestSymlinkedPathsHoldUnderBothSpellings(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	w.file("../dotfiles/rc", "settings")
	w.link("../home/.rc", "../dotfiles/rc")
	w.file("real/secret", "hidden")
	w.link("alias", "real")
	w.link("dangling", "nowhere")
	w.link("loop", "loop")
	linkedHome := w.link("../linked-home", "home")
	w.env = append(w.env, "HOME="+linkedHome)
	w.probes(w.profile("filesystem: {write: [.], read: [~/.rc], deny_read: [alias/secret, dangling, loop]}"), steps{
		"env HOME", linkedHome, "write " + linkedHome + "/.cache", "ok", "read " + w.home + "/.cache", "written",
		"read " + linkedHome + "/.rc", "settings", "read " + w.home + "/.rc", "settings", "read ../dotfiles/rc", "settings",
		"read alias/secret", denied, "read real/secret", denied, "remove alias", "EBUSY",
		"write dangling", denied, "remove dangling", "EBUSY", "read loop", denied,
	})
	w.probes(nil, steps{"read alias/secret", "hidden", "write dangling", "ok", "remove alias", "ok"})
}

func TestAPlantedSymlinkGrantsNothing(t *testing.T) {
	w := newWorld(t)
	w.file("../other/secret", "theirs")
	w.file("real/mine", "mine")
	w.link("out", "../other")
	w.link("in", "real")
	for _, text := range []string{
		"filesystem: {write: [.], read: [out]}",
		"filesystem: {write: [., out/secret]}",
		"filesystem: {write: [., out], read: [../other]}",
		"filesystem: {write: [.], read: [{path: out, optional: true}]}",
		"filesystem: {write: [.], read: [out/../other]}",
		"workdir: ../workspace/out\nfilesystem: {write: [., " + w.workspace + "]}",
		"log: ../workspace/out/secret\n" + writesWorkspace,
	} {
		w.refuses(w.profile("%s", text), w.path("out"), "planted")
	}
	w.probes(w.profile("filesystem: {write: [., in]}"), steps{"read in/mine", "mine", "read out/secret", absent})
	w.link("../outbox/x", "../other")
	w.probes([]string{"--read", "../outbox/*"}, steps{"read ../other/secret", absent}).says("a glob follows no symlink")
	w.probes(w.profile("filesystem: {read: [., out]}"), steps{"read out/secret", "theirs"})
}

func TestToolsBehindChainsOfLinks(t *testing.T) {
	w := newWorld(t)
	w.file("../store/abc-tool/bin/tool", "#!/bin/sh\ncat "+w.file("../store/abc-tool/share/words", "from the store"))
	token := w.file("../store/abc-tool/etc/npmrc", "token")
	w.link("../store/def-profile/bin/tool", "../../abc-tool/bin/tool")
	w.link("../store/def-profile/bin/key", w.file("../home/.ssh/key", "private"))
	w.link("../run/current", "../store/def-profile")
	// What the agent links into a folder of its own on PATH is no tool.
	w.link("bin/theirs", w.file("../other/bin/script", "#!/bin/sh"))
	w.env = append(w.env, "PATH="+strings.Join([]string{w.path("../run/current/bin"), w.path("bin"), w.home, w.root, systemPath}, ":"))
	w.run(nil, "tool").want(0, "from the store")
	w.probes(nil, steps{
		"read " + token, absent, "read " + w.home + "/.ssh/key", absent, "read bin/theirs", absent,
		"env PATH", w.path("../run/current/bin") + ":" + w.path("bin") + ":" + systemPath,
	})
	w.run(w.profile(writesWorkspace), "tool").want(127, "").says("is not granted", "filesystem.read")
}

func TestGlobs(t *testing.T) {
	w := newWorld(t)
	w.needs(denialsInGrants)
	w.workspace = w.folder("../odd [1]")
	for _, name := range []string{".env", "a/.env", ".hidden/b/.env", "a/key.pem", "a/[id]/x", "closed/.env", "a/plain"} {
		w.file("../odd [1]/"+name, "text")
	}
	w.file("../outside/.env", "text")
	w.link("../odd [1]/link", "../outside")
	check(t, os.Chmod(w.workspace+"/closed", 0))
	r := w.probes(w.profile(`filesystem: {write: [.], read: [../outside], deny_read: ["**/.env", "a/*.{pem,p12}", "a/[id]", "none*"]}`), steps{
		"read .env", denied, "read a/.env", denied, "read .hidden/b/.env", denied, "read a/key.pem", denied, "list a/[id]", denied,
		"read a/plain", "text", "read link/.env", "text",
	})
	r.saysNothing()
	// A folder that the agent closed in an earlier run must not keep its file from the glob.
	w.run(w.profile(`filesystem: {write: [.], deny_read: ["**/.env"]}`), "-c", "chmod 700 closed; cat closed/.env").want(1, "")
	w.run(nil, "-c", "chmod 700 closed; cat closed/.env").want(0, "text")
	w.refuses(w.profile(`filesystem: {write: [.], read: ["none*"]}`), "none*", "matches nothing")
}

func TestAGlobThatMatchesTooMuchIsRefused(t *testing.T) {
	w := newWorld(t)
	w.needs(denialsInGrants)
	first := w.file("many/first", "x")
	for i := range 20_000 {
		check(t, os.Link(first, w.path(fmt.Sprintf("many/%d.log", i))))
	}
	w.refuses(w.profile(`filesystem: {write: [.], deny_read: ["**/*.key", "**/*.log"]}`), "**/*.log", "10000")
	w.probes(w.profile(`filesystem: {write: [.], deny_read: ["**/1??.log"]}`), steps{"read many/199.log", denied, "read many/200.log", "x"})
}

func TestThousandsOfGrants(t *testing.T) {
	w := newWorld(t)
	w.needs(manyGrants)
	var folders []string
	for i := range 5000 {
		folders = append(folders, w.folder(fmt.Sprint("../many/", i)))
	}
	w.file("../many/4999/f", "last")
	w.file("../many/5000/f", "unlisted")
	w.probes(w.profile("filesystem: {write: [.], read: [%s]}", strings.Join(folders, ",")), steps{"read ../many/4999/f", "last", "read ../many/5000/f", absent})
}

func TestPrivateFolders(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	name := "/" + strings.TrimPrefix(w.root, scratch+"/")
	w.file("../home/.profile", "the host's")
	paths := []string{"/tmp" + name, "/dev/shm" + name, w.home + "/.mine"}
	var writes, reads steps
	for _, path := range paths {
		writes, reads = append(writes, "write "+path, "ok"), append(reads, "read "+path, "ENOENT")
	}
	first := w.startProbe(nil, slices.Concat(writes.verbs(), []string{"wait"}, reads.verbs())...).expect("ok", "ok", "ok", "waiting")
	w.probes(nil, reads)
	w.probesOutside(reads)
	first.proceed().expect("written", "written", "written")

	w.probes([]string{"--read", "/"}, steps{"read " + w.home + "/.profile", "ENOENT", "list /tmp", "", "write " + w.home + "/.new", "ok", "stat /etc/nsswitch.conf", "ok", "stat " + tools + "/e2e", "ok"})
	w.probes([]string{"--read", "~"}, steps{"read " + w.home + "/.profile", "the host's", "write " + w.home + "/.new", "EROFS"})
	defer os.Remove(paths[0])
	w.probes([]string{"--write", "/tmp"}, steps{"write " + paths[0], "ok"})
	w.probesOutside(steps{"read " + paths[0], "written"})
}

func TestWorkLostWithTheHomeIsNamed(t *testing.T) {
	w := newWorld(t)
	w.workspace = w.folder("../home/agents/alice")
	w.run(nil, "-c", "echo > ~/.cache; echo > kept").want(0, "").saysNothing()
	w.run(nil, "-c", "echo > ~/report.md; mkdir ~/bob").want(0, "").says(w.home+"/report.md", w.home+"/bob")
	w.run(nil, "--quiet", "-c", "echo > ~/report.md").want(0, "").saysNothing()
}

func TestCarrelsOwnFilesAreNeverWritable(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	w.file("conf/base.yaml", "log: ../logs/run.jsonl")
	w.file("conf/agent.yaml", "extends: [./base.yaml]\n"+writesWorkspace)
	w.link("current.yaml", "conf/agent.yaml")
	w.link("base.yaml", "conf/base.yaml")
	w.finish(w.host("cp", carrel(), "carrel")).succeeds()
	attempts := steps{
		"write conf/agent.yaml", "EROFS", "write conf/base.yaml", "EROFS", "rename conf moved", "EBUSY", "remove current.yaml", "EBUSY",
		"write ../logs/run.jsonl", absent, "remove carrel", "EBUSY", "write conf/other.yaml", "ok",
		"write own.jsonl", "EROFS", "remove own.jsonl", "EBUSY",
	}
	cmd := w.command([]string{"-p", "current.yaml", "--log", "own.jsonl"}, append([]string{probe()}, attempts.verbs()...)...)
	cmd.Path = w.path("carrel")
	w.finish(cmd).gives(attempts)
}

func TestTwentySandboxesInOneRepository(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	w.file("conf/secret", "hidden")
	flags := w.profile("filesystem: {write: [.], deny_read: [conf/secret, {path: none, optional: true}]}")
	staying := w.startProbe(flags, "wait", "read conf/secret", "rename conf free", "list .").expect("waiting")
	var passing []*running
	for range 20 {
		passing = append(passing, w.startProbe(flags, "read conf/secret"))
	}
	for _, agent := range passing {
		agent.end().want(0, denied+"\n")
	}
	staying.proceed().expect(denied, "EBUSY", "conf")
}

func TestAnEarlierRunCannotBendAToolchain(t *testing.T) {
	w := newWorld(t)
	key := w.file("../home/.ssh/key", "private")
	w.file("../project/.venv/bin/tool", "#!/bin/sh")
	library := w.file("../project/.venv/lib/module", "code")
	w.link("../project/.venv/share", w.path("../home/.ssh"))
	w.link("../project/bin", w.path("../home/.ssh"))
	w.env = append(w.env, "PATH="+w.path("../project/.venv/bin")+":"+w.path("../project/bin")+":"+systemPath)
	w.probes(nil, steps{"read " + library, "code", "read " + key, absent})
}

func TestTheHomeCannotBeMovedIntoView(t *testing.T) {
	w := newWorld(t)
	w.needs(denialsInGrants)
	w.file("users/me/.ssh/key", "private")
	w.folder("others/them")
	w.env = append(w.env, "HOME="+w.path("users/me"))
	w.probes(w.profile(writesWorkspace), steps{"read users/me/.ssh/key", "ENOENT", "rename users moved", "EBUSY", "rename others moved", "ok"})
}

func TestARepointedDenialEndsTheRun(t *testing.T) {
	w := newWorld(t)
	w.needs(denialsInGrants)
	w.file("v1", "old")
	w.link(".env", "v1")
	agent := w.start(w.command(w.profile("filesystem: {write: [.], deny_read: [.env]}"), "-c", "echo ready; sleep 600")).expect("ready")
	check(t, os.Rename(w.link("../new", w.file("v2", "new")), w.path(".env")))
	agent.end().want(125, "").says(w.path(".env"), "leads elsewhere")
}

func TestHomeAndTemporaryFolderAreEachRunsOwn(t *testing.T) {
	w := newWorld(t)
	w.file("../home/.tool/settings", "granted")
	first := w.start(w.command([]string{"--read", "~/.tool"}, "-c", `echo mine | tee ~/.mine > $TMPDIR/mine; cat ~/.tool/settings; echo; echo ~/.mine; echo $TMPDIR/mine; read line`))
	first.expect("granted")
	w.probes(nil, steps{"read " + first.line(), absent, "read " + first.line(), absent})
}
