package git

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"reflect"
	"strings"
	"testing"
)

// listed returns the settings as git lists them, or false if git refuses the text.
func listed(t *testing.T, text string) (string, bool) {
	file := t.TempDir() + "/config"
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	output, err := exec.Command("git", "config", "--null", "--list", "--file", file).Output()
	var list strings.Builder
	for entry := range strings.SplitSeq(strings.TrimSuffix(string(output), "\x00"), "\x00") {
		if entry != "" && !strings.Contains(entry, "\n") {
			entry += "\ntrue"
		}
		list.WriteString(entry)
	}
	return list.String(), err == nil
}

func list(config Config) string {
	var list strings.Builder
	for _, s := range config.Settings {
		list.WriteString(strings.TrimSuffix(s.Section+"."+s.Subsection, ".") + "." + s.Name + "\n" + s.Value)
	}
	return list.String()
}

func TestAConfigReadsAndIsEditedAsGitSeesIt(t *testing.T) {
	pieces := []string{
		"\n", "\n", "\r\n", " ", "[a]", "[A.B]", `[a "B\"\c"]`, "[a b]", "k=v", "K-1 = x y ", "\nk", "\nk = ",
		"\nk = \"a # b\" c",
		`"`, `\`, `\n`, `\q`, "\\\n", "# c", "; c", "=", "é",
	}
	change := []Change{{Key{"a", `x"\y`, "k"}, []string{` #"\`, "two\nlines"}}, {Key{"a", "", "k"}, []string{"new"}},
		{Key: Key{"a", "", "k-1"}}}
	random := rand.New(rand.NewPCG(1, 2))
	accepted := 0
	for i := range 400 {
		text := []string{"[a]", "\ufeff[a]\r\n"}[i%2]
		for range random.IntN(7) {
			text += pieces[random.IntN(len(pieces))]
		}
		want, valid := listed(t, text)
		config, err := ParseConfig(text)
		if valid != (err == nil) || valid && list(config) != want {
			t.Fatalf("%q: got %q, %v; git lists %q, %v", text, list(config), err, want, valid)
		}
		if !valid {
			continue
		}
		accepted++
		edited, err := config.Apply(change)
		want, valid = listed(t, edited.Text)
		if err != nil || !valid || list(edited) != want {
			t.Fatalf("%q became %q, which git lists as %q", text, edited.Text, want)
		}
		expected := config.byKey()
		for _, c := range change {
			expected[c.Key] = c.Values
		}
		delete(expected, change[2].Key)
		if !reflect.DeepEqual(edited.byKey(), expected) {
			t.Fatalf("%q became %q", text, edited.Text)
		}
	}
	if accepted < 100 {
		t.Errorf("only %d texts were valid", accepted)
	}
}

func TestOnlyAnUpstreamOnAKnownRemoteReachesTheHost(t *testing.T) {
	const hostText = "# mine\n[remote \"origin\"]\n\turl = https://a.test/r\n"
	host, _ := ParseConfig(hostText)
	for added, want := range map[string]string{
		"[branch \"f\"]\nremote=origin\nmerge=refs/heads/f\npushRemote=/x": "" +
			"[branch \"f\"]\n\tremote = origin\n\tmerge = refs/heads/f\n",
		"[branch \"f\"]\nremote=https://b.test/r\nmerge=refs/heads/f":         "",
		"[remote \"new\"]\nurl=/x\n[branch \"f\"]\nremote=new\nmerge=refs/a":  "",
		"[branch \"f\"]\nremote=origin\nmerge=--upload-pack=x":                "",
		"[branch \"f\"]\nremote=origin\nmerge=\"refs/a\\n[core]\\npager=x\"":  "",
		"[core]\nfsmonitor=x\n[remote \"origin\"]\nurl=/x\n[include]\npath=x": "",
	} {
		sandbox, _ := ParseConfig(hostText + added)
		got, err := host.Apply(Upstreams(Diff(host, sandbox), sandbox, host))
		if err != nil || got.Text != hostText+want {
			t.Errorf("%q: the host gets %q, %v", added, got.Text, err)
		}
	}
}
