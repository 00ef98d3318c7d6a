package docs

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func carrelPrints(t *testing.T, args ...string) string {
	t.Helper()
	output, err := exec.Command(programs+"/carrel", args...).Output()
	check(t, err)
	return string(output)
}

func flagsIn(text string) []string { return matches(`(?:^|[\s\[|])(--?[a-zA-Z][a-z-]*)`, text) }

// commands returns each command that the binary has, with its flags. "" is carrel itself.
func commands(t *testing.T) map[string][]string {
	help := carrelPrints(t, "--help")
	all := map[string][]string{"": flagsIn(help)}
	listed := matches(`(?m)^   ([a-z]+)  `, help)
	if offered := strings.Fields(carrelPrints(t, "completion", "words")); !slices.Equal(append(listed, "help"), offered) {
		t.Fatalf("the help lists %v, but carrel has %v", listed, offered)
	}
	for _, name := range listed {
		all[name] = flagsIn(carrelPrints(t, name, "--help"))
	}
	if !slices.Contains(all["run"], "--dry-run") {
		t.Fatalf("cannot read the help: %v", all)
	}
	return all
}

func TestEveryCommandThatIsMentionedExists(t *testing.T) {
	known := commands(t)
	for _, p := range pages(t) {
		for _, mention := range p.code() {
			words := strings.Fields(mention)
			if len(words) < 2 || words[0] != "carrel" {
				continue
			}
			name := words[1]
			if strings.HasPrefix(name, "-") {
				name = ""
			}
			flags, exists := known[name]
			if !exists {
				t.Errorf("%s: `%s`: there is no such command", p.name, mention)
			}
			own, _, _ := strings.Cut(mention, " -- ")
			for _, flag := range flagsIn(own) {
				if !slices.Contains(flags, flag) {
					t.Errorf("%s: `%s`: there is no flag %s", p.name, mention, flag)
				}
			}
		}
	}
}

func TestTheCommandsPageHasEveryCommandAndFlag(t *testing.T) {
	code := readPage(t, "docs/commands.md").code()
	shown, all := flagsIn(strings.Join(code, "\n")), []string{}
	for name, flags := range commands(t) {
		if !slices.ContainsFunc(code, func(mention string) bool { return strings.HasPrefix(mention, "carrel "+name) }) {
			t.Errorf("the page lacks carrel %s", name)
		}
		for _, flag := range flags {
			if !slices.Contains(shown, flag) && strings.HasPrefix(flag, "--") {
				t.Errorf("the page lacks carrel %s %s", name, flag)
			}
		}
		all = append(all, flags...)
	}
	for _, flag := range shown {
		if !slices.Contains(all, flag) {
			t.Errorf("no command has %s", flag)
		}
	}
}

// schema is as much of a JSON Schema as names keys.
type schema struct{ Properties map[string]schema }

func (s schema) keys(prefix string) (all []string) {
	for key, inner := range s.Properties {
		if len(inner.Properties) == 0 {
			all = append(all, prefix+key)
		}
		all = append(all, inner.keys(prefix+key+".")...)
	}
	return all
}

func TestTheProfilePageHasEveryKeyAndPreset(t *testing.T) {
	var root schema
	check(t, json.Unmarshal([]byte(carrelPrints(t, "schema")), &root))
	names := append(root.keys(""), matches(`(?m)^(\S+)`, carrelPrints(t, "presets"))...)
	if !slices.Contains(names, "filesystem.read") || !slices.Contains(names, "default") {
		t.Fatalf("cannot read the keys and presets: %v", names)
	}
	code := readPage(t, "docs/profile.md").code()
	for _, name := range names {
		if !slices.Contains(code, name) {
			t.Errorf("the page lacks %s", name)
		}
	}
}
