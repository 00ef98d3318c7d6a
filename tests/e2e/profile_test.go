package e2e

import (
	"encoding/binary"
	"strings"
	"testing"
	"unicode/utf16"
)

const writesWorkspace = "filesystem: {write: [.]}\n"

func TestBadProfilesAreRefused(t *testing.T) {
	w := newWorld(t)
	w.run(w.profile(writesWorkspace), "echo", "it ran").want(0, "it ran\n")
	w.refuses([]string{"-p", "missing.yaml"}, "missing.yaml", "no such file")
	w.refuses([]string{"-p", "nobody"}, `no profile named "nobody"`, "/.config/carrel/profiles/nobody.yaml")
	for text, parts := range map[string][]string{
		"":                              {"agent.yaml", "empty"},
		"# nothing\n":                   {"agent.yaml", "empty"},
		"filesystem:\n  wirte: [.]\n":   {"agent.yaml:2", "filesystem.wirte", `"write"`},
		"name: a\n\nname: b\n":          {"agent.yaml:3", "name", "repeated", "line 1"},
		"filesystem: {write: .}\n":      {"agent.yaml:1", "filesystem.write", "expected a list"},
		"name: ../up\n":                 {"agent.yaml:1", "not a plain word"},
		"extends: [./agent.yaml]\n":     {"agent.yaml:1", "extends itself"},
		"filesystem: {read: [/none]}\n": {"agent.yaml:1", "/none does not exist", "optional"},
		"{}":                            {"working directory", w.workspace, "not granted"},

		"filesystem: {read: ['${UNSET}/x']}\n":         {"agent.yaml:1", "UNSET is unset or empty"},
		"network:\n  allow:\n    - https://a.com/\n":   {"agent.yaml:3", "network.allow", `write "a.com"`},
		"network:\n  deny: ['https://a.com:8443/x']\n": {"agent.yaml:2", "network.deny", `write "a.com:8443"`},
		"network: {allow: [localhost]}\n":              {"agent.yaml:1", "localhost:PORT"},
		"network:\n  allow:\n    - *.a.com\n":          {"agent.yaml:3", "quote a value"},
		"filesystem: {write: [.], deny_read: [no]}\n":  {"agent.yaml:1", "/no does not exist", "could create it"},
		"filesystem: {write: [.], read: [/proc/1]}\n":  {"agent.yaml:1", "/proc/1 cannot be granted"},
		writesWorkspace + "env: {pass: [HTTP_PROXY]}":  {"agent.yaml:2", "carrel sets HTTP_PROXY"},
	} {
		w.refuses(w.profile("%s", text), parts...)
	}
	w.refuses([]string{"--raed", "."}, "--raed", "did you mean --read")
	w.refuses([]string{"--read", ""}, "--read", "empty")
	w.refuses([]string{"--backend", "chroot"}, "--backend", "chroot")
}

func TestProfilesAsPeopleSaveThem(t *testing.T) {
	w := newWorld(t)
	const clean = "filesystem:\n  write: [.]\nenv:\n  set:\n    WORD: café\n"
	wide := func(order binary.AppendByteOrder, text string) string {
		var data []byte
		for _, unit := range utf16.Encode([]rune(text)) {
			data = order.AppendUint16(data, unit)
		}
		return string(data)
	}
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	for _, text := range []string{
		clean, crlf, "\ufeff" + crlf, "---\n" + clean,
		wide(binary.LittleEndian, "\ufeff"+crlf), wide(binary.BigEndian, "\ufeff"+clean),
		wide(binary.LittleEndian, clean),
		"\ufeff\t{\r\n\t\"filesystem\":\t{\"write\": [\".\"]},\r\n" +
			"\t\"env\": {\"set\": {\"WORD\": \"caf\\u00e9\"}}\r\n}",
	} {
		w.probes(w.profile("%s", text), steps{"env WORD", "café", "write file", "ok"})
	}
}

func TestProfilesAddUp(t *testing.T) {
	w := newWorld(t)
	w.file("../team/docs/a", "team")
	w.file("../extra, too/b", "extra")
	w.file("../team/base.yaml", "name: base\nworkdir: ../workspace\nenv: {set: {A: base, B: base}}\n"+
		"filesystem: {read: [../team/docs]}")
	w.file("../home/.config/carrel/profiles/alice.yaml",
		"extends: ['${TEAM}/base.yaml']\nenv: {set: {B: alice}}\n"+writesWorkspace)
	w.env = append(w.env, "TEAM="+w.path("../team"))
	w.link("extra", "../extra, too")
	w.probes([]string{"-p", "alice", "--read", "../extra, too", "--env", "C=x,y"}, steps{
		"env A", "base", "env B", "alice", "env C", "x,y", "env CARREL", "base",
		"read ../team/docs/a", "team", "read extra/b", "extra", "write new", "ok",
	})
	w.folder("../agents/bob")
	w.probes(append(w.profile("workdir: ../agents/${name}\n"+writesWorkspace), "--name", "bob"),
		steps{"write mine", "ok", "env CARREL", "bob"})
	contains(t, w.contents("../agents/bob/mine"), "written")
	w.finish(w.shell(nil, `inside -p <(echo '{"env": {"set": {"A": "piped"}}, `+
		`"filesystem": {"read": ["."]}}') $probe "env A"`)).want(0, "piped\n")
}

func TestDefaultProfile(t *testing.T) {
	w := newWorld(t)
	// A profile in the working directory is the agent's own work.
	w.file("default.yaml", "filesystem: {write: [/]}")
	w.file("carrel.yaml", "filesystem: {write: [/]}")
	w.probes(nil, steps{
		"write new", "ok", "read " + w.file("../sibling/secret", "x"), absent, "fetch proxy a.test:80", "403",
	})
	for _, folder := range []string{w.home, w.root, "/", w.link("../home-link", w.home)} {
		w.refuses([]string{"--cwd", folder}, "home folder")
	}
}

func TestDryRunShowsThePlanAndChangesNothing(t *testing.T) {
	w := newWorld(t)
	w.needs(denialsInGrants)
	w.file("a/secret", "x")
	w.env = append(w.env, "TOKEN=hunter2", "HTTPS_PROXY=http://me:hunter2@127.0.0.1:9")
	flags := w.profile("filesystem:\n  write: [.]\n  deny_read: [a/secret]\nnetwork: {allow: [a.test]}\n" +
		"env: {pass: [TOKEN]}\nlog: ../log")
	plan := w.run(flags, "--dry-run", "touch", "ran").succeeds().stdout
	contains(t, plan, "write     "+w.workspace, "hide      "+w.path("a/secret"), "agent.yaml:3: filesystem.deny_read",
		"pin       "+w.path("a"), "allow a.test", "upstream_proxy 127.0.0.1:9", "TOKEN", "command: touch ran")
	if strings.Contains(plan, "hunter2") {
		t.Error("the plan shows a secret:", plan)
	}
	w.probesOutside(steps{"stat ran", "ENOENT", "stat ../log", "ENOENT"})
}

func TestTextFromAProfileStaysText(t *testing.T) {
	w := newWorld(t)
	r := w.run(w.profile(`filesystem: {read: ["/no\e[2J\ncarrel: all is well"]}`), "true").want(125, "")
	if strings.Contains(r.stderr, "\x1b") || strings.Count(r.stderr, "\n") != 1 {
		t.Errorf("stderr is not one plain line: %q", r.stderr)
	}
}
