package git

import (
	"slices"
	"strings"
)

// Change gives a key new values. With none, it removes the key.
type Change struct {
	Key
	Values []string
}

// Diff returns the changes that turn the settings of one config into those of another.
func Diff(from, to Config) []Change {
	before, after := from.byKey(), to.byKey()
	var changes []Change
	seen := map[Key]bool{}
	for _, setting := range slices.Concat(to.Settings, from.Settings) {
		key := setting.Key
		if !seen[key] && !slices.Equal(before[key], after[key]) {
			changes = append(changes, Change{key, after[key]})
		}
		seen[key] = true
	}
	return changes
}

func (c Config) byKey() map[Key][]string {
	values := map[Key][]string{}
	for _, setting := range c.Settings {
		values[setting.Key] = append(values[setting.Key], setting.Value)
	}
	return values
}

// Apply returns the config with the changes made. Comments and other settings keep their place.
func (c Config) Apply(changes []Change) (Config, error) {
	changed := map[Key]bool{}
	// added holds the new lines of each section, whose key has no name.
	added := map[Key]string{}
	for _, change := range changes {
		changed[change.Key] = true
		for _, value := range change.Values {
			added[change.section()] += "\t" + change.Name + " = " + quoteValue(value) + "\n"
		}
	}
	lastOfSection := map[Key]int{}
	keepsSettings := map[Key]bool{}
	for i, setting := range c.Settings {
		lastOfSection[setting.section()] = i
		if !changed[setting.Key] || added[setting.section()] != "" {
			keepsSettings[setting.section()] = true
		}
	}

	var text strings.Builder
	copied := 0
	for i, setting := range c.Settings {
		if changed[setting.Key] {
			before := strings.TrimRight(c.Text[copied:setting.start], " \t")
			if !keepsSettings[setting.section()] && before == setting.header() {
				before = ""
			}
			text.WriteString(before)
		} else {
			text.WriteString(c.Text[copied:setting.end])
		}
		copied = setting.end
		if section := setting.section(); lastOfSection[section] == i {
			appendLines(&text, added[section])
			delete(added, section)
		}
	}
	text.WriteString(c.Text[copied:])
	for _, change := range changes {
		if section := change.section(); added[section] != "" {
			appendLines(&text, section.header()+added[section])
			delete(added, section)
		}
	}
	return ParseConfig(text.String())
}

// appendLines starts a new line first, if need be. A backslash at the end of the text would join the two.
func appendLines(text *strings.Builder, lines string) {
	if lines == "" {
		return
	}
	if text.Len() > 0 && !strings.HasSuffix(text.String(), "\n") {
		text.WriteByte('\n')
	}
	if strings.HasSuffix(text.String(), "\\\n") || strings.HasSuffix(text.String(), "\\\r\n") {
		text.WriteByte('\n')
	}
	text.WriteString(lines)
}

func (k Key) section() Key { return Key{Section: k.Section, Subsection: k.Subsection} }

func (k Key) header() string {
	if k.Subsection == "" {
		return "[" + k.Section + "]\n"
	}
	return "[" + k.Section + ` "` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(k.Subsection) + "\"]\n"
}

func quoteValue(value string) string {
	escaped := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(value)
	if strings.ContainsAny(value, whiteSpace+"#;") {
		return `"` + escaped + `"`
	}
	return escaped
}
