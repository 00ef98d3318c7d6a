package profiles

import (
	"embed"
	"fmt"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/textutil"
)

// DefaultPreset applies when no profile file is named.
const DefaultPreset = "default"

//go:embed presets/*.yaml
var presets embed.FS

func presetFile(name string) string { return "presets/" + name + ".yaml" }

// PresetNames returns the names of the built-in profiles.
func PresetNames() []string {
	entries, _ := presets.ReadDir("presets") // the folder is compiled in
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = strings.TrimSuffix(entry.Name(), ".yaml")
	}
	return names
}

// PresetText returns a built-in profile as it is written, comments and all.
func PresetText(name string) (string, error) {
	if !isPreset(name) {
		return "", fmt.Errorf("%q: %s", name, noSuchPreset(name))
	}
	text, err := presets.ReadFile(presetFile(name))
	return string(text), err
}

func isPreset(name string) bool { return slices.Contains(PresetNames(), name) }

func noSuchPreset(name string) string {
	if nearest, ok := textutil.Nearest(name, PresetNames()); ok {
		return fmt.Sprintf("no preset has that name; did you mean %q?", nearest)
	}
	return fmt.Sprintf("no preset has that name (there are: %s); write a file as ./%s.yaml",
		strings.Join(PresetNames(), ", "), name)
}
