package e2e

import (
	"slices"
	"strings"
	"testing"
)

func TestExplain(t *testing.T) {
	w := newWorld(t)
	w.file("secret", "x")
	w.file(".envrc", "x")
	w.file("../other/notes", "x")
	flags := w.profile("filesystem:\n  write: [.]\n  deny_read: [secret]\nnetwork:\n  allow: ['*.a.test']\n" +
		"  deny: [bad.a.test]\n")
	for question, parts := range map[string][]string{
		"write new":              {"allowed: write " + w.path("new"), "agent.yaml:2: filesystem.write"},
		"read /usr/bin":          {"allowed", "filesystem.system"},
		"write /dev/null":        {"allowed"},
		"read secret":            {"denied", "agent.yaml:3: filesystem.deny_read", "remove that rule"},
		"read ../other/notes":    {"denied", `add "` + w.path("../other/notes") + `" to filesystem.read`},
		"write ../other/new":     {"denied", `add "` + w.path("../other") + `" to filesystem.write`},
		"read ~/.ssh":            {"denied: read " + w.home + "/.ssh", "private folder"},
		"write ~/.new":           {"allowed", "private"},
		"write .envrc":           {"denied", `add ".envrc" to filesystem.unprotect`},
		"write " + flags[1]:      {"denied", "a profile in use"},
		"connect B.a.test:443":   {"allowed: connect b.a.test:443", "agent.yaml:5: network.allow: *.a.test"},
		"connect bad.a.test:443": {"denied", "agent.yaml:6: network.deny"},
		"connect b.test:22":      {"denied", `add "b.test:22" to network.allow`},
	} {
		r := w.carrel(slices.Concat([]string{"explain"}, flags, strings.Fields(question))...)
		contains(t, r.stdout, parts...)
		if r.state.Success() != strings.HasPrefix(parts[0], "allowed") || r.state.ExitCode() > 1 {
			t.Errorf("%s: %v, %s", question, r.state, r.stderr)
		}
	}
	w.carrel("explain", "connect", "a.test").want(125, "").says("HOST:PORT")
}

func TestTraceNamesOnlyWhatThePolicyHides(t *testing.T) {
	w := newWorld(t)
	hidden, key, log := w.file("../other/notes", "x"), w.file("../home/.ssh/key", "x"), w.path("../log")
	attempts := steps{
		"read ../other/notes", absent, "stat " + key, mounts.or("ENOENT", "ok"), "write ../other/new", absent,
		"read ../other/none", "ENOENT", "write own", "ok", "stat ..", "ok", "stat /", "ok", "open /etc/passwd r", "ok",
		"write ../other/__pycache__", absent,
	}
	w.probes([]string{"--trace", "--log", log}, attempts).saysNothing()
	var traced []string
	for _, line := range outline(w.records(w.contents(log))) {
		if strings.Contains(line, " deny ") {
			traced = append(traced, line)
		}
	}
	if want := []string{
		"read deny " + hidden, "read deny " + key, "write deny " + w.path("../other/new"),
	}; !slices.Equal(traced, want) {
		t.Errorf("traced %q, want %q", traced, want)
	}
	w.run(nil, "--trace", "cat", "../other/notes").want(1, "").
		says("carrel: blocked read "+hidden, `add "`+hidden+`" to filesystem.read`)
	w.run(nil, "--trace", "--write", hidden, "rm", hidden).want(1, "").
		says(`add "` + w.path("../other") + `" to filesystem.write`)
	service := "localhost:" + w.greeter("hello")
	dial := probe() + " 'dial tcp " + service + "'; exit 1"
	w.run(nil, "--trace", "-c", dial).says(`add "` + service + `" to network.allow`)
	if r := w.run(nil, "--trace", "--allow", service, "-c", dial).
		want(1, "hello\n"); strings.Contains(r.stderr, service) {
		t.Error("an allowed port is reported:", r.stderr)
	}
}

func TestLearn(t *testing.T) {
	w := gitWorld(t)
	w.needs(mounts)
	port, _ := w.site(nil)
	for _, name := range []string{"a/1", "b/2", "c/3"} {
		w.file("../home/.data/set/"+name, name)
	}
	key, unused := w.file("../home/.ssh/key", "key"), w.file("../home/.ssh/unused", "x")
	w.file("../sibling/notes", "notes")
	w.folder("../home/.out/reports")
	script := "cat ~/.data/set/*/* ~/.ssh/key ../sibling/notes; ls ~ >/dev/null; echo > ~/.out/reports/$$; " +
		"rm $(mktemp); git status -s; " +
		probe() + " 'fetch proxy ok.test:" + port + "'"
	const output = "a/1b/2c/3keynoteshello ok.test\n"
	learnt := w.path("../learnt.yaml")
	w.carrel(slices.Concat([]string{"learn", "--weak", "-o", learnt}, w.allowing(),
		[]string{"--", "sh", "-c", script})...).want(0, output).
		says(key+", which may hold credentials", w.path("../sibling")+", which is beside the workspace")
	profile := w.contents(learnt)
	contains(t, profile, `"git"]`, `- "~/.data/set"`+"\n", `- "~/.ssh/key" # WARNING`,
		"write:\n    - \"~/.out/reports\"", `- "ok.test:`+port+`"`)
	if strings.Count(profile, "\n") > 16 || strings.Contains(profile, `"~"`) || strings.Contains(profile, "gitconfig") {
		t.Error("the profile is too wide:", profile)
	}
	w.run([]string{"-p", learnt}, "-c", script).want(0, output)
	w.probes([]string{"-p", learnt}, steps{"read " + unused, absent})
}

func TestPresetsAndCompletion(t *testing.T) {
	w := newWorld(t)
	listed := w.carrel("presets").succeeds().stdout
	for _, name := range []string{
		"default", "git", "github", "go", "node", "python", "rust", "java", "claude-code", "codex",
		"chromium", "conda", "npm-global", "gemini-cli", "opencode",
	} {
		contains(t, "\n"+listed, "\n"+name+" ")
		printed := w.file("../"+name+".yaml", w.carrel("presets", name).succeeds().stdout)
		w.run([]string{"-p", "default", "-p", printed}, "true").want(0, "")
	}
	const complete = `PATH=$PATH:%s; source <(carrel completion bash); try() { COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _carrel; echo ${COMPREPLY[*]}; }
		try carrel exp; try carrel run --tr; try carrel run -p gi; try carrel explain p`
	w.finish(w.host(program(t, "bash"), "-c", strings.Replace(complete, "%s", tools, 1))).
		want(0, "explain\n--trace\ngit github\npush\n")
}
