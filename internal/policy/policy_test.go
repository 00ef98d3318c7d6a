package policy

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/carrel-sandbox/carrel/internal/caller"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/profiles"
)

// host is a tree of folders, and a caller who works in its folder "work".
type host struct {
	*testing.T
	root string
	env  []string
}

func newHost(t *testing.T, folders ...string) host {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	h := host{t, root, []string{"HOME=" + root + "/home", "PATH=/usr/bin:/nowhere"}}
	for _, folder := range append(folders, "home", "work") {
		h.mkdir(folder)
	}
	return h
}

func (h host) mkdir(name string) {
	if err := os.MkdirAll(h.root+"/"+name, 0o755); err != nil {
		h.Fatal(err)
	}
}

func (h host) parse(text string) *profiles.Profile {
	h.Helper()
	profile, err := profiles.Loader{Env: h.env, Dir: h.root + "/work"}.Parse([]byte(text))
	if err != nil {
		h.Fatal(err)
	}
	return profile
}

func (h host) resolve(profile *profiles.Profile, env ...string) *Policy {
	h.Helper()
	p, err := Resolve(profile, caller.New(slices.Concat(h.env, env), h.root+"/work"), mount.Linux)
	if err != nil {
		h.Fatal(err)
	}
	return p
}

func TestOnlyTheCallerIsRead(t *testing.T) {
	h := newHost(t, "data", "scratch")
	for _, name := range []string{"DATA", "TOKEN", "OURS", "LANG", "TMPDIR", "HOME", "PATH"} {
		t.Setenv(name, "/the/process")
	}
	profile := h.parse(`{"filesystem": {"write": ["."], "read": ["${DATA}"]}, "env": {"pass": ["*"]},
		"network": {"allow": ["a.test"]}, "secrets": {"KEY": {"from_env": "TOKEN", "hosts": ["a.test"]}}}`)
	p := h.resolve(profile, "DATA="+h.root+"/data", "TOKEN=the-callers-token", "TMPDIR="+h.root+"/scratch", "A=1", "A=2")
	if p.Workdir != h.root+"/work" || !p.Files.Read(h.root+"/data").Allowed {
		t.Errorf("the working directory is %s, and $DATA gives %+v", p.Workdir, p.Files.Read(h.root+"/data"))
	}
	if got := string(p.Scratch("1")); got != h.root+"/scratch/carrel-1" {
		t.Errorf("the scratch folder is %s", got)
	}
	if value, err := p.secrets.Value("KEY", p.Files); value != "the-callers-token" {
		t.Errorf("the secret is %q, %v", value, err)
	}
	env := p.Environment(p.UsualSite())
	for name, want := range map[string]string{"HOME": h.root + "/home", "PATH": "/usr/bin", "A": "2", "TOKEN": ""} {
		if env[name].Value != want {
			t.Errorf("%s is %q, want %q", name, env[name].Value, want)
		}
	}
	if list := strings.Join(env.List(), "\n"); strings.Contains(list, "/the/process") {
		t.Errorf("the process's variables got in: %s", list)
	}
}

func TestAPolicySharesNothingWithItsProfile(t *testing.T) {
	h := newHost(t)
	const text = "filesystem: {write: [.]}\nnetwork: {allow: [a.test], requests: {a.test: [GET /a]}}"
	profile := h.parse(text)
	p := h.resolve(profile)
	profile.Network.Allow[0].Value = "evil.test"
	profile.Network.Requests[0].Values[0].Value = "POST /"
	p.Network().Allow[0].Value = "evil.test"
	if got, want := p.Network(), h.parse(text).Network; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

// deepCopy does not follow maps, pointers or interfaces, and cannot set an unexported slice.
func TestAProfileCanBeCopied(t *testing.T) {
	var visit func(path string, typ reflect.Type, exported bool)
	visit = func(path string, typ reflect.Type, exported bool) {
		switch kind := typ.Kind(); {
		case kind == reflect.Struct:
			for field := range typ.Fields() {
				visit(path+"."+field.Name, field.Type, exported && field.IsExported())
			}
		case kind == reflect.Slice && exported:
			visit(path, typ.Elem(), true)
		case kind != reflect.String && kind > reflect.Complex128:
			t.Errorf("deepCopy would share %s, a %s", path, kind)
		}
	}
	visit("Profile", reflect.TypeFor[profiles.Profile](), true)
}

func TestAGrantChangesNothingElse(t *testing.T) {
	h := newHost(t, "shelf/agent-a", "more/agent-c")
	p := h.resolve(h.parse(
		"filesystem: {write: [.], read: [../shelf, {path: ../optional, optional: true}], deny_read: ['../*/agent-*']}"))
	steps := slices.Clone(p.Plan.Steps)
	for _, late := range []string{"shelf/agent-b", "optional", "more/agent-d"} {
		h.mkdir(late)
	}
	next, addition, err := p.WithPath(profiles.Path{Path: h.root + "/more"}, true)
	if err != nil || addition.Grant.Path != h.root+"/more" {
		t.Fatalf("got %+v, %v", addition, err)
	}
	for name, want := range map[string]bool{
		"shelf/agent-a": false, "shelf/agent-b": true, "optional": false,
		"more": true, "more/agent-c": false, "more/agent-d": false,
	} {
		if got := next.Files.Read(h.root + "/" + name).Allowed; got != want {
			t.Errorf("after the grant, reading %s is %v", name, got)
		}
	}
	if p.Files.Read(h.root+"/more").Allowed || !reflect.DeepEqual(p.Plan.Steps, steps) {
		t.Error("the grant changed the earlier policy")
	}
	if again, addition, err := next.WithPath(profiles.Path{Path: h.root + "/more"}, false); again != next || addition != nil {
		t.Errorf("a second grant gave %+v, %v", addition, err)
	}
}

func TestOnlyWhatIsWrittenIsAGlob(t *testing.T) {
	e := expander{caller: caller.New([]string{"HOME=/h[1]", "STAR=a*"}, "/"), name: "bob", workdir: "/w{x}"}
	for written, want := range map[string][2]string{
		"~/a":            {"/h[1]/a", ""},
		"${STAR}":        {"/w{x}/a*", ""},
		"link/../a":      {"/w{x}/link/../a", ""},
		"./*.pem":        {"/w{x}/*.pem", `/w\{x\}/*.pem`},
		"~/${name}/**/k": {"/h[1]/bob/**/k", `/h\[1\]/bob/**/k`},
	} {
		rule, err := e.rule(mount.Read, profiles.Path{Path: written})
		if got := [2]string{rule.Path, rule.Glob}; got != want || err != nil {
			t.Errorf("%s gave %q, %v; want %q", written, got, err, want)
		}
	}
}
