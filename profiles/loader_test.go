package profiles

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestALoaderReadsOnlyItsCaller(t *testing.T) {
	root := t.TempDir()
	for name, text := range map[string]string{
		"config/carrel/profiles/named.yaml": "extends: ['${BASES}/base.yaml']\nnetwork: {allow: [named.test]}",
		"bases/base.yaml":                   "network: {allow: [base.test]}",
		"work/near.yaml":                    "network: {allow: [near.test]}",
	} {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("XDG_CONFIG_HOME", "/nonexistent")
	t.Setenv("BASES", "/nonexistent")
	loader := Loader{Env: []string{"XDG_CONFIG_HOME=" + root + "/config", "BASES=" + root + "/bases"}, Dir: root + "/work"}
	wantHosts := func(profile *Profile, err error, want ...string) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		if !slices.EqualFunc(profile.Network.Allow, want, func(got Text, want string) bool { return got.Value == want }) {
			t.Errorf("got %+v, want %q", profile.Network.Allow, want)
		}
	}
	profile, err := loader.Load("named", "near.yaml")
	wantHosts(profile, err, "base.test", "named.test", "near.test")
	profile, err = loader.Parse([]byte(`{"extends": ["./near.yaml"], "network": {"allow": ["inline.test"]}}`))
	wantHosts(profile, err, "near.test", "inline.test")
	if _, err := loader.Parse([]byte("{\n\"nettwork\": {}}")); err == nil || !strings.HasPrefix(err.Error(), "profile:2: nettwork") {
		t.Errorf("an unknown key gave %v", err)
	}
}
