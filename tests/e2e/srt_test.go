package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// srtWords are the shell's words for carrel in srt's place, on the backend under test.
func srtWords() string { return carrel() + " srt " + strings.Join(backendFlags, " ") }

// settings writes srt's, with what the backend under test needs.
func (w *world) settings(members string) string {
	weak := slices.Contains(backendFlags, "--weak")
	return w.file("../settings.json", fmt.Sprintf(`{"enableWeakerNestedSandbox": %t, %s}`, weak, members))
}

func (w *world) runSrt(script string) result {
	w.Helper()
	return w.finish(w.host(program(w.T, "bash"), "-c", "srt() { "+srtWords()+` -s ../settings.json "$@"; }; `+script))
}

func TestCarrelAnswersToTheNameSrt(t *testing.T) {
	w := newWorld(t)
	srt, settings, note := w.link("../bin/srt", carrel()),
		w.settings(`"filesystem": {"allowWrite": ["."], "denywrite": []}`), w.file("../home/note", "mine")
	w.finish(w.host(srt, "-s"+settings, probe(), "read "+note, "write "+note, "write new")).
		gives(steps{"read", "mine", "write", readOnly, "write", "ok"}).
		says(`settings.json:1: filesystem.denywrite: unknown key`)
	w.finish(w.host(srt, "-ds", settings, "true")).want(0, "").says("(as in srt)")
	for cause, args := range map[string][]string{
		"unknown option '-x'":            {"-x", "echo", "ran"},
		"option '--settings' argument":   {"--settings", "", "echo", "ran"},
		"both -c and a command":          {"-c", "echo ran", "word", "-s", settings},
		"must be an integer file":        {"--control-fd", "1", "echo", "ran"},
		"--control-fd 3 is not usable":   {"-s", settings, "--control-fd=3", "echo", "ran"},
		"carrel has no `srt proxy`":      {"proxy"},
		"could not be read: is a direct": {"-s", ".", "echo", "ran"},
	} {
		w.finish(w.host(srt, args...)).want(1, "").says("Error: ", cause)
	}
}

func TestEachSrtSandboxHasItsOwnTemporaryFolder(t *testing.T) {
	w := newWorld(t)
	w.settings(`"filesystem": {}`)
	name := filepath.Base(w.root)
	w.runSrt(`for run in 1 2; do srt -c 'ls -A $TMPDIR; echo kept >$TMPDIR/`+name+
		`; cat $TMPDIR/*'; done; test ! -e /tmp/claude/`+name).want(0, "kept\nkept\n")
}

func TestControlLinesThatWaitHoldFromTheFirstConnection(t *testing.T) {
	w := newWorld(t)
	port, _ := w.site(nil)
	w.settings(`"network": {"allowedDomains": ["127.0.0.1:` + port + `"]}`)
	w.file("../lines", "\n"+`{"network": {"deniedDomains": ["*"]}}`+"\r\n"+
		`{"network": {"allowedDomains": ["https://a.test/"]}}`+"\n")
	get := program(t, "curl") + ` -s --noproxy '' -o /dev/null -w '%{http_code}' http://127.0.0.1:` + port
	w.runSrt("srt "+get).want(0, "200")
	w.runSrt("srt --control-fd 3 "+get+" 3<../lines").want(0, "403").
		says("Invalid config on control fd 3: ignored", "is a web address")
	w.runSrt("srt --control-fd 3 echo ran 3>../lines").want(1, "").says("is not open for reading")
}

func TestSettingsWithListedReadsKeepAgentsApart(t *testing.T) {
	w := newWorld(t)
	other, key := w.file("../other/notes", "theirs"), w.file("../home/key", "key")
	w.file("readme", "mine")
	w.folder("out")
	settings := w.settings(`"filesystem": {"allowWrite": ["out/"], "allowRead": ["` + probe() +
		`"]}, "network": {"allowedDomains": ["a.test"]}`)
	w.runSrt("srt cat "+other+" "+key).want(0, "theirskey")
	imported := w.carrel("import", settings).succeeds().stdout
	contains(t, imported, `- "a.test"  # `+settings+":1: network.allowedDomains")
	for _, file := range []string{settings, w.file("../imported.yaml", imported)} {
		w.probes([]string{"-p", file}, steps{
			"read " + other, absent, "read " + key, absent, "read readme", "mine", "write readme", readOnly,
			"write out/new", "ok",
		})
	}
	w.carrel("explain", "-p", settings, "write", "out/new").succeeds()
	w.refuses([]string{"-p", settings, "--cwd", w.home + "/.."}, "is not granted")
	w.refuses([]string{"-p", w.file("../denying.json", `{"filesystem": {"denyRead": [".."]}}`)}, "working directory")
}

func TestImportReadsClaudeCodesSettings(t *testing.T) {
	w := newWorld(t)
	w.needs(denialsInGrants)
	w.file("deep/.env", "key")
	w.file("locked/open/f", "")
	w.file("../home/.claude/settings.json", `{"permissions": {"deny": ["Read(.env)", "Edit(./locked/**)"]}}`)
	w.file(".claude/settings.local.json",
		`{"permissions": {"allow": ["Edit(./locked/open)", "Read(./deep/.env)", "Bash(npm test)"]}}`)
	imported := w.carrel("import").succeeds().
		says("settings.local.json:1: permissions.allow: a rule for the tool Bash").stdout
	w.probes(w.profile("%s", imported), steps{
		"read deep/.env", denied, "write locked/open/f", readOnly, "write deep/new", "ok",
	})
	w.carrel("import", w.file("../bad.json", `{"network": {"allowedDomains": ["https://a.test/"]}}`)).
		want(125, "").says("bad.json:1: network.allowedDomains")
}

func TestKeysForPrecedenceAreCheckedAndHold(t *testing.T) {
	w := newWorld(t)
	w.refuses(w.profile("filesystem: {write: [{path: ., final: true}]}"), "only a denial")
	w.refuses(w.profile("filesystem: {write: [.], deny_write: [{path: ., yields: true}]}"), "can yield")
	w.refuses(w.profile("filesystem: {write: [.], protect_depth: 11}"), "from 1 to 10")
	w.refuses(w.profile("{filesystem: {read: [.]}, network: {other_sockets: yes}}"), "open or closed")
	w.refuses(w.profile("network: {deny_reasons: {a.test: no}}"), `no entry "a.test"`)
	w.refuses(w.profile("network: {deny_resolved: [a.test]}"), "not an address")
	w.refuses(w.profile("network: {upstream: {socks: a.test}}"), "HOST:PORT")
	w.needs(denialsInGrants)
	w.file("a/b/f", "text")
	const rules = "filesystem: {read: [.], write: [a/b], deny_read: [{path: a, final: %t}]}"
	w.probes(w.profile(rules, false), steps{"read a/b/f", "text"})
	w.probes(w.profile(rules, true), steps{"read a/b/f", absent})
}

func TestTheSearchForProtectedNamesClosesAFolderThatItCannotList(t *testing.T) {
	w := newWorld(t)
	w.needs(denialsInGrants)
	w.file("shut/.bashrc", "")
	check(t, os.Chmod(w.path("shut"), 0o300))
	const rules = "filesystem: {write: [.], protect_depth: %d}"
	w.probes(w.profile(rules, 2), steps{"write shut/.bashrc", readOnly})
	w.probes(w.profile(rules, 1), steps{"write shut/.bashrc", "ok"})
}
