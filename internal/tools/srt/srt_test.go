package srt

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/carrel-sandbox/carrel/internal/caller"
	"github.com/carrel-sandbox/carrel/profiles"
)

// everyKey sets all that Import can carry over.
const everyKey = `{
  "network": {
    "allowedDomains": ["github.com", "*.npmjs.org:443", "localhost"],
    "deniedDomains": ["internal-*"],
    "deniedDomainReasons": {"internal-*": "Ask \"ops\"\n# first"},
    "deniedResolvedAddresses": ["10.0.0.0/8"],
    "allowUnixSockets": ["/run/none.sock"],
    "allowAllUnixSockets": true,
    "socksProxyPort": 1081,
    "parentProxy": {"http": "http://proxy:1", "noProxy": "corp"},
    "tlsTerminate": {"extraCaCertPaths": ["~/ca.pem"]},
    "allowRead": ["docs.example.com/a b"],
    "denyWrite": [{"path": ["github.com/*/push", "github.com/admin"], "unless": ["github.com/mine"]}]
  },
  "filesystem": {
    "denyRead": ["~/.ssh", "é\u007f\u0085😀: #", {"path": "*", "literal": true}],
    "allowRead": ["/opt"],
    "allowWrite": ["tmp/"],
    "denyWrite": ["**.lock"],
    "allowGitConfig": true
  },
  "credentials": {"envVars": [{"name": "A", "mode": "deny"},
    {"name": "PATH", "mode": "mask", "injectHosts": ["github.com"]}],
    "files": [{"path": "/etc/passwd", "mode": "mask", "extract": "(\\w+)"}]},
  "git": {"safeDirectories": ["/a", "/b"]},
  "mandatoryDenySearchDepth": 5,
  "allowNestedUserNamespaces": true,
  "enableWeakerNestedSandbox": true
}`

func write(t testing.TB, path, text string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func load(t *testing.T, text string) (*profiles.Profile, Notes, error) {
	var notes Notes
	p, err := Load([]string{write(t, t.TempDir()+"/s.json", text)}, t.TempDir(), &notes)
	return p, notes, err
}

// meaning is a profile without the places that its rules came from.
func meaning(p *profiles.Profile) string {
	bare := *p
	// These say where the profile came from.
	bare.Name, bare.Files, bare.Given, bare.OwnFile = profiles.Text{}, nil, nil, ""
	// YAML has a host once, with all its rules, and a name once, with its last value.
	for _, lists := range []*[]profiles.Listing{&bare.Network.Requests, &bare.Network.DenyRequests} {
		var single []profiles.Listing
		for _, list := range *lists {
			for _, value := range list.Values {
				single = append(single, profiles.Listing{Name: list.Name, Values: []profiles.Text{value}})
			}
		}
		*lists = slices.SortedStableFunc(slices.Values(single),
			func(a, b profiles.Listing) int { return strings.Compare(a.Name, b.Name) })
	}
	reasons := map[string]string{}
	for _, reason := range bare.Network.DenyReasons {
		reasons[reason.Name] = reason.Value
	}
	bare.Network.DenyReasons = nil
	return withoutOrigins(reflect.ValueOf(bare)) + fmt.Sprint(reasons)
}

func withoutOrigins(v reflect.Value) (text string) {
	switch {
	case v.Type() == reflect.TypeFor[profiles.Origin]():
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			text += v.Type().Field(i).Name + "(" + withoutOrigins(v.Field(i)) + ")"
		}
	case v.Kind() == reflect.Slice:
		for i := range v.Len() {
			text += withoutOrigins(v.Index(i)) + "\n"
		}
	default:
		text = fmt.Sprint(v)
	}
	return text
}

func checkImport(t *testing.T, file string) *profiles.Profile {
	t.Helper()
	imported, err := Import([]string{file}, &Notes{})
	if err != nil {
		return nil
	}
	text := YAML(imported, "title")
	loaded, err := profiles.Load(write(t, file+".yaml", text))
	if err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	} else if meaning(loaded) != meaning(imported) {
		t.Fatalf("the YAML means\n%s\nand the settings\n%s", meaning(loaded), meaning(imported))
	}
	return loaded
}

func TestAnImportedProfileMeansWhatTheSettingsDo(t *testing.T) {
	for _, text := range []string{
		everyKey, `{"network": {"httpProxyPort": 8080}, "allowAllUnixSockets": true}`,
		`{"permissions": {"deny": ["Read(.env)"]}}`,
	} {
		direct, _, err := load(t, text)
		if err != nil {
			t.Fatal(err)
		}
		if imported := checkImport(t, write(t, t.TempDir()+"/s.json", text)); imported == nil ||
			meaning(imported) != meaning(direct) {
			t.Errorf("import and -p differ on %s", text)
		}
	}
}

func TestFilesAsPeopleSaveThemMeanTheSame(t *testing.T) {
	clean, _, err := load(t, everyKey)
	if err != nil {
		t.Fatal(err)
	}
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(everyKey)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	commented := "// mine\n" + strings.ReplaceAll(everyKey, "],\n", "], // why\n/* and */") + "// end"
	for name, text := range map[string]string{
		"a byte order mark": "\ufeff" + everyKey,
		"UTF-16":            string(wide),
		"comments":          commented,
		"CRLF":              strings.ReplaceAll(commented, "\n", "\r\n"),
		"CR":                strings.ReplaceAll(commented, "\n", "\r"),
		"trailing commas":   strings.ReplaceAll(everyKey, "true\n", "true,\n"),
		"repeated keys":     `{"allowPty": true, "allowPty": false, "mandatoryDenySearchDepth": 5,` + everyKey[1:],
		"remarks and null":  `{"$schema": "x", "//": "a", "//": "b", "seccomp": null,` + everyKey[1:],
	} {
		if p, notes, err := load(t, text); err != nil || meaning(p) != meaning(clean) || len(notes.Warnings) != 1 {
			t.Errorf("%s: %v, %v", name, err, notes)
		}
	}
}

func TestBadSettingsNameTheLineAndTheCause(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{"", "s.json: the file is empty"},
		{"[]", "s.json:1: expected an object"},
		{"{\n\"network\": {\n}\n{", "s.json:4: not valid JSON"},
		{"{\"a\": sk-the-token}", "not in plain double quotes, or holds a lone \\"},
		{"{\"a\": \"\xe9\"}", "not in UTF-8"},
		{strings.Repeat("[", 60000), "more than 50000 opening brackets"},
		{strings.Repeat(",", 500001), "more than 500000 commas"},
		{strings.Repeat(" ", 5<<20), "larger than 4 MiB"},
		{
			"{\"filesystem\":\n{\"denyRead\": [\n\"a\",\n1]}}",
			"s.json:4: filesystem.denyRead: expected a string, found a number",
		},
		{`{"filesystem": {"denyRead": [null]}}`, "found null"},
		{`{"filesystem": {"allowWrite": [""]}}`, "the string is empty"},
		{`{"filesystem": {"denyRead": [{"path": "a"}]}}`, `"literal": true`},
		{`{"filesystem": {"denyRead": ["a**b**c**d**e**f"]}}`, "more than 4 times"},
		{`{"filesystem": {"disabled": "false"}}`, "expected true or false"},
		{`{"filesystem": {"deny_read": ["a"]}}`, "filesystem.deny_read: this is a key of carrel's profiles"},
		{`{"network": {"httpProxyPort": 65536}}`, "from 1 to 65535"},
		{`{"network": {"default": "allow"}}`, `write "deny"`},
		{`{"network": {"mitmProxy": {}}}`, "network.mitmProxy: carrel cannot honour this"},
		{`{"network": {"refuseOpaqueTunnels": true}}`, "cannot honour"},
		{`{"network": {"requireHostMatch": true}}`, "cannot honour"},
		{`{"network": {"denyRead": [{"reason": "a"}]}}`, "names no place"},
		{`{"network": {"denyRead": [` + strings.Repeat(`"a.com/b",`, 1001) + `]}}`, "more than 1000 request rules"},
		{`{"credentials": {"envvars": []}}`, `did you mean "envVars"?`},
		{`{"credentials": {"envVars": [{"name": "A"}]}}`, `"mode": "deny"`},
		{`{"credentials": {"envVars": [{"name": "*", "mode": "deny"}]}}`, "letters, digits and underscores"},
		{`{"credentials": {"awsPairs": [{}]}}`, `write {"accessKeyIdVar"`},
		{
			`{"credentials": {"awsPairs": [{"accessKeyIdVar": "A", "secretAccessKeyVar": "B"}]}}`,
			`add {"name": "A", "mode": "mask"}`,
		},
		{`{"permissions": {"deny": ["Read(a)"], "deny": []}}`, "repeated key"},
		{`{"permissions": {"deny": ["Read(a)"]}, "permissions": null}`, "repeated key"},
		{`{"permissions": {"deny": ["Read(a"]}}`, "is not a rule"},
		{`{"permissions": {"deny": ["WebFetch(a.com)"]}}`, "WebFetch(domain:HOST)"},
		{
			`{"network": {"allowedDomains": ["*"]}, "credentials": {"envVars": [{"name": "A", "mode": "mask"}]}}`,
			"any host could be sent the secret",
		},
		{
			`{"network": {"allowedDomains": ["*.a.com"], "tlsTerminate": {"excludeDomains": ["b.a.com"]}}, ` +
				`"credentials": {"envVars": [{"name": "A", "mode": "mask"}]}}`, "excludeDomains: carrel cannot honour",
		},
	} {
		_, err := Import([]string{write(t, t.TempDir()+"/s.json", c.text)}, &Notes{})
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.80q: got %v, want %q", c.text, err, c.want)
		}
	}
}

func TestAProfileInJSONIsNotTakenForSettings(t *testing.T) {
	for text, want := range map[string]string{
		`{"filesystem": {"write": ["."]}}`:                            "<nil>",
		`{filesystem: {write: [.]}}`:                                  "<nil>",
		`{"filesystem": {"wirte": ["."]}}`:                            `did you mean "write"?`,
		`{"netwrk": {}}`:                                              `did you mean "network"?`,
		`{"filesystem": {"write": ["."], "denyRead": ["a"]}}`:         `did you mean "deny_read"?`,
		`{"limits": {"time": "1s"}, "network": {"allowRead": ["a"]}}`: "network.allowRead: unknown key",
		`{"env": {}, "filesystem": {"denyRead": []}}`:                 "filesystem.denyRead: unknown key",
		`{"weak": true, "permissions": {}}`:                           "permissions: unknown key",
		`{"sandbox": true, "env": {"pass": ["A"]}}`:                   "sandbox: expected an object",
		`{"filesystem": {"denyRead": ["a"] "x"}}`:                     "not valid JSON",
	} {
		p, _, err := load(t, text)
		if !strings.Contains(fmt.Sprint(err), want) || err == nil && p.Filesystem.Quarantine.On {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestWarnings(t *testing.T) {
	for text, want := range map[string]string{
		`{"filesystem": {"denyRead": [], "denywrite": []}}`: `s.json:1: filesystem.denywrite: unknown key, ` +
			`which has no effect; did you mean "denyWrite"?`,
		`{"filesystem": {"denyRead": ["$HOME/.ssh"]}}`:                "know no variables",
		`{"permissions": {"allow": ["WebFetch(https://a.com/*)"]}}`:   "until then it allows nothing",
		`{"permissions": {"allow": ["WebFetch(domain:a.com/b)"]}}`:    "until then it allows nothing",
		`{"sandbox": {"network": {"allowManagedDomainsOnly": true}}}`: "only in managed-settings.json",
		`{"filesystem": {"disabled": true}}`:                          "only the lists apply",
		`{"network": {"deniedDomainReasons": {"a.com": "no"}}}`:       "no such entry",
		`{"network": {"allowedDomains": ["127.0.0.1"]}}`:              "opens every service",
		`{"network": {"allowUnixSockets": ["/usr"]}}`:                 "is not a socket",
		`{"sandbox": {"network": {"deniedDomain": ["a.example"]}}}`:   `did you mean "deniedDomains"?`,
	} {
		if _, notes, err := load(t, text); err != nil || len(notes.Warnings) != 1 ||
			!strings.Contains(notes.Warnings[0], want) {
			t.Errorf("%s: got %v and %q, want %q", text, err, notes.Warnings, want)
		}
	}
}

func spellings(paths []profiles.Path) string {
	var all []string
	for _, p := range paths {
		all = append(all, p.Path)
	}
	return strings.Join(all, " ")
}

func TestPaths(t *testing.T) {
	for written, want := range map[string]string{
		"tmp/":               "tmp/",
		"~other":             "./~other",
		"${A}/b":             `./$\{A\}/b`,
		"app/[id]":           "app/[id]",
		"a/[user-id]":        `a/\[user-id\]`,
		"a/**/[user-id]/*.e": `a/**/\[user-id\]/*.e`,
		"[!a]*":              `[\!a]* \[!a\]*`,
		"list[].ts":          `list\[\].ts`,
		"/**/a**":            "/**/a* /**/a*/**/*",
	} {
		var got []profiles.Path
		err := newTranslation(nil, caller.Caller{}, &Notes{}).addPath(&got, profiles.Path{}, profiles.Text{Value: written})
		if err != nil || spellings(got) != want {
			t.Errorf("%s: got %s and %v, want %s", written, spellings(got), err, want)
		}
	}
}

func TestClaudeCodesFilesMergeInTheirOrderOfPriority(t *testing.T) {
	root := t.TempDir()
	t.Setenv("HOME", root+"/home")
	t.Chdir(filepath.Dir(write(t, root+"/project/src", "")))
	files := []string{
		write(t, ".claude/settings.local.json",
			`{"sandbox": {"network": {"httpProxyPort": 3}}, "permissions": {"allow": ["Edit(/src)", `+
				`"Edit(/abroad/**)", "Bash(ls:*)"]}}`),
		write(t, ".claude/settings.json", `{"model": "m", "env": {"A": "b"}}`),
		write(t, root+"/home/.claude/settings.json",
			`{"sandbox": {"network": {"httpProxyPort": 2, "socksProxyPort": 2}}, `+
				`"permissions": {"allow": ["WebFetch(domain:a.com)", "Read(//opt)"]}}`),
		write(t, root+"/etc/claude-code/settings.json",
			`{"sandbox": {"network": {"socksProxyPort": 1}}, "permissions": {"deny": ["Read(.env)", "Edit(/etc)"], `+
				`"ask": ["WebFetch(domain:b.com)"]}}`),
	}
	var notes Notes
	p, err := Import(files, &notes)
	if err != nil {
		t.Fatal(err)
	}
	f, n := p.Filesystem, p.Network
	got := []string{
		spellings(f.Read), spellings(f.Write), spellings(f.DenyRead), spellings(f.DenyWrite), n.Allow[0].Value,
		n.Ask[0].Value, n.UpstreamProxy.Value, n.Upstream.SOCKS.Value,
	}
	if want := []string{
		"/opt", ". ./src /abroad/**", ".env **/.env", "./etc /etc", "a.com", "b.com", "http://127.0.0.1:3",
		"127.0.0.1:1",
	}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if !f.DenyRead[0].Final || !regexp.MustCompile(`(?s)model.*env.*abroad.*Bash`).
		MatchString(strings.Join(notes.Ignored, "\n")) {
		t.Errorf("got %v and %q", f.DenyRead, notes.Ignored)
	}
}

func TestAnEmptiedListOpensNothing(t *testing.T) {
	const emptied = `{"network": {"allowedDomains": [], "httpProxyPort": 1}}`
	for text, want := range map[string]int{
		emptied: 1, `{"network": {"allowedDomains": ["a.com"], "httpProxyPort": 1}}`: 0,
	} {
		start, _, _ := load(t, text)
		if next, err := Update(start.Network, []byte(emptied), profiles.Origin{}, &Notes{}); err != nil ||
			len(next.Allow) != want {
			t.Errorf("after %s: got %v and %v", text, next.Allow, err)
		}
	}
}

// Whatever is taken must come out as a profile that loads and means the same.
func FuzzSettings(f *testing.F) {
	for _, seed := range []string{
		everyKey, "// a\n{\"filesystem\": {\"denyRead\": [\"[a-**\",],},}",
		`{"permissions": {"allow": ["Edit(//a)"], "deny": ["Read(/b*)", "WebFetch(domain:c)"]}, ` +
			`"sandbox": {"enabled": true}}`,
	} {
		f.Add([]byte(seed))
	}
	file := f.TempDir() + "/s.json"
	f.Fuzz(func(t *testing.T, data []byte) {
		checkImport(t, write(t, file, string(data)))
		_, _ = Update(profiles.Network{}, data, profiles.Origin{}, &Notes{})
	})
}
