package profiles

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func write(t *testing.T, folder, name, text string) string {
	t.Helper()
	path := filepath.Join(folder, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestErrorsNamePlaceAndMend(t *testing.T) {
	for text, want := range map[string]string{
		"netwirk: {}":                    `p.yaml:1: netwirk: unknown key; did you mean "network"?`,
		"network:\n  allowedDomains: []": `p.yaml:2: network.allowedDomains: unknown key; did you mean "allow"?`,
		"Filesystem: {}":                 `did you mean "filesystem"?`,
		"zzz: 1":                         "the keys here are backend, env,",
		"filesystem: {read: [{path: a, opt: 1}]}": `filesystem.read.opt: unknown key; did you mean "optional"?`,
		"filesystem: {read: [{optional: true}]}":  "names no path",
		"filesystem: {deny_read: ~}":              "write [~]",
		"filesystem: {system: no}":                "expected true or false, found a string",
		"filesystem: {read: [[a]]}":               "expected a string, found a list",
		"filesystem: {read: ['']}":                "the value is empty",
		`filesystem: {read: ["a\0b"]}`:            "NUL",
		"filesystem: {read: [${HOME}/a]}":         "quote a value that holds ${...}",
		"filesystem:\n\tread: []":                 "p.yaml:2: not valid YAML",
		"env: {set: {A: 1, A: 2}}":                "env.set.A: repeated key",
		"{\n\"name\": \"a\",\n\"name\": \"b\"}":   "p.yaml:3: name: repeated key, first written on line 2",
		"name: a\n---\nname: b":                   "a second document",
		"- a":                                     "expected keys with values, found a list",
		"extends: [defult]":                       `did you mean "default"?`,
		"extends: [./none.yaml]":                  "p.yaml:1: extends: cannot read profile",
		"n\x00a\x00m":                             "looks like UTF-16",
		strings.Repeat("#", maxFileSize+1):        "larger than 4 MiB",
		"name: " + strings.Repeat("[", 100_000):   "not valid YAML",
	} {
		if _, err := Load(write(t, t.TempDir(), "p.yaml", text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %q", text, err, want)
		}
	}
}

func TestListsAddUpAndScalarsOverride(t *testing.T) {
	folder := t.TempDir()
	write(t, folder, "root.yaml", "workdir: root\nfilesystem: {read: [root], system: false}")
	write(t, folder, "left.yaml", "extends: [root.yaml]\nworkdir: left\nfilesystem: {read: &both [left, ~], write: *both}")
	write(t, folder, "right.yaml", "extends: [./root.yaml]")
	p, err := Load(write(t, folder, "my agent.yaml", "filesystem: {read: [own]}\nextends: [left.yaml, right.yaml]"))
	if err != nil {
		t.Fatal(err)
	}
	var read []string
	for _, path := range p.Filesystem.Read {
		read = append(read, path.Path)
	}
	got := fmt.Sprint(p.Name.Value, read, len(p.Filesystem.Write), p.Workdir.Value, p.Filesystem.System.Or(true), p.Presets)
	if want := "my-agent[root left ~ own] 2leftfalse []"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestExtendsIsBounded(t *testing.T) {
	folder := t.TempDir()
	last := write(t, folder, "0.yaml", "{}")
	for depth := 2; depth <= maxDepth+1; depth++ {
		last = write(t, folder, fmt.Sprint(depth, ".yaml"), "extends: ["+last+"]")
		if _, err := Load(last); (err != nil) != (depth > maxDepth) {
			t.Errorf("at depth %d: %v", depth, err)
		}
	}
}

func TestExpand(t *testing.T) {
	lookup := func(name string) string { return map[string]string{"HOME": "/h", "A": "${HOME}"}[name] }
	for text, want := range map[string]string{
		"~": "/h", "~/a~": "/h/a~", "a/${A}/$b": "a/${HOME}/$b",
		"${B}/x": "unset or empty", "~bob/x": "own home", "$HOME/x": "write ${HOME}", "${A": "never closed",
	} {
		got, err := Text{Value: text}.Expand(lookup)
		if got != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
}

func FuzzProfile(f *testing.F) {
	f.Add("name: a\nfilesystem: {read: [~, {path: b, optional: true}]}\nnetwork: {hosts: {a: b}}")
	f.Add(`{"env": {"set": {"A": 1.0}}, "weak": false}`)
	f.Add("a: &a [*a]")
	f.Add("git: {push: {a/b: [c]}, config: {a.b: c}}\nnetwork: {ask: [a], ask_timeout: 1s}\nfilesystem: {draft: [.]}")
	f.Fuzz(func(t *testing.T, text string) {
		at := Origin{File: "p.yaml"}
		root, err := parse([]byte(text), at)
		if err == nil {
			err = mapping(schema(&Profile{}))(root, at)
		}
		if err != nil && !strings.HasPrefix(err.Error(), "p.yaml") {
			t.Errorf("the error names no file: %v", err)
		}
	})
}
