package gitconfig

import (
	"strings"
	"testing"

	"github.com/carrel-sandbox/carrel/internal/workspace/git"
)

// An entry of git.config is one setting to git, whatever its key and value hold.
func FuzzSetting(f *testing.F) {
	f.Add(`url.a"]\.insteadOf`, "x\"\n[core]\npager = \\")
	f.Fuzz(func(t *testing.T, name, value string) {
		key, ok := parseKey(name)
		if !ok || strings.Contains(value, "\x00") {
			return
		}
		text := settings{{Key: key, value: value}}.text()
		config, err := git.ParseConfig(text)
		if err != nil || len(config.Settings) != 1 || config.Settings[0].Key != key || config.Settings[0].Value != value {
			t.Errorf("%q reads as %+v, %v", text, config.Settings, err)
		}
	})
}
