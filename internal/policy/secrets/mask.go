package secrets

import (
	"maps"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/policy/environ"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/profiles"
)

// Masker replaces the secrets' values with their placeholders in what the command gets. It passes over a secret
// whose value cannot be read, because such a run does not start.
type Masker struct {
	Sources Sources
	Files   *mount.Policy
	// Placeholders are by the secret's name.
	Placeholders map[string]string
}

// MaskedFiles returns the copies that the command sees of the files with mask_file.
func (m Masker) MaskedFiles() []mount.File {
	var copies []mount.File
	for _, s := range m.Sources {
		if !s.MaskFile.On {
			continue
		}
		text, _ := readFile(s.Path, m.Files)
		masked, ok := m.mask(text, s)
		if !ok {
			continue
		}
		// A symlink that exists inside goes on leading to the file. One that does not is replaced by the copy.
		path := s.Path
		if canonical, _ := m.Files.Outside(path); m.Files.Read(path).Path == canonical {
			path = canonical
		}
		copies = append(copies, mount.File{Path: path, Text: masked, Masks: true})
	}
	return copies
}

// MaskVariables gives each secret's variable its placeholder, and hides the value under any other name too.
// pass is the profile's env.pass.
func (m Masker) MaskVariables(env environ.Selection, pass []profiles.Text) {
	for _, s := range m.Sources {
		// A variable that the profile passes by its exact name stays, and gets the placeholder.
		if !slices.ContainsFunc(pass, func(t profiles.Text) bool { return t.Value == s.FromEnv.Value }) {
			delete(env.Inherited, s.FromEnv.Value)
		}
		value, err := m.Sources.Value(s.Name, m.Files)
		if err != nil {
			continue
		}
		for name, variable := range env.Inherited {
			variable.Value = replace(variable.Value, value, m.Placeholders[s.Name])
			env.Inherited[name] = variable
		}
		for name, text := range env.Set {
			env.Set[name] = replace(text, value, m.Placeholders[s.Name])
		}
	}
	maps.Copy(env.Set, m.Placeholders)
	// With extract, the variable keeps the text around the value, which may be private too.
	for _, s := range m.Sources {
		if s.Extract.Value == "" || s.FromEnv.Value == "" {
			continue
		}
		if text, ok := m.mask(s.Variable, s); ok {
			delete(env.Set, s.Name)
			env.Inherited[s.Name] = environ.Variable{Value: text, Passed: true}
		}
	}
}

// replace leaves a short value alone where it is only a part of the text, as it may be there by chance.
func replace(text, value, placeholder string) string {
	const unlikelyByChance = 8
	if len(value) < unlikelyByChance && strings.TrimSpace(text) != value {
		return text
	}
	return strings.ReplaceAll(text, value, placeholder)
}

// mask hides every secret in the text of one source, since a file or a variable may contain several.
func (m Masker) mask(text string, source Source) (masked string, ok bool) {
	byValue := map[string]string{}
	for _, s := range m.Sources {
		value, err := m.Sources.Value(s.Name, m.Files)
		if s.Path == source.Path && s.FromEnv.Value == source.FromEnv.Value {
			// From the very text that is masked, since a file may change between two readings.
			value, err = valueIn(text, s.Secret, s.Origin, "")
		}
		if err != nil {
			return "", false
		}
		if byValue[value] == "" || s.Name == source.Name {
			byValue[value] = m.Placeholders[s.Name]
		}
	}
	// The longest first, or a shorter value at its start would leave the rest in view.
	longestFirst := func(a, b string) int { return len(b) - len(a) }
	var pairs []string
	for _, value := range slices.SortedFunc(maps.Keys(byValue), longestFirst) {
		pairs = append(pairs, value, byValue[value])
	}
	return strings.NewReplacer(pairs...).Replace(text), true
}
