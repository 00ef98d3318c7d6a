package profiles

import (
	"cmp"
	"path/filepath"
	"strings"
)

// maxName is the longest label of a host name, which an agent's name also is.
const maxName = 63

// AgentName returns the profile's name, or "default". A name is one plain word,
// so that ${name} can never change a path's depth or act as a glob.
func (p *Profile) AgentName() (string, error) {
	name := cmp.Or(p.Name.Value, DefaultPreset)
	if plain := PlainWord(name); plain != name {
		return "", p.Name.Origin.Errorf("%q is not a plain word of up to %d letters, digits, dots, "+
			"dashes and underscores; try %q", name, maxName, plain)
	}
	return name, nil
}

// NameInPaths returns the value of ${name}. It is empty if the name is only a
// guess among several files: agents that share the last would share a home.
// It is not stable.
func (p *Profile) NameInPaths() string {
	if name, err := p.AgentName(); err == nil && (p.Name != p.guessedName || p.Name.Value == "") {
		return name
	}
	return ""
}

func stem(file string) string {
	base := filepath.Base(file)
	return PlainWord(strings.TrimSuffix(base, filepath.Ext(base)))
}

// PlainWord returns the nearest thing to text that can be an agent's name.
func PlainWord(text string) string {
	word := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '.' || r == '_' {
			return r
		}
		return '-'
	}, text)
	word = strings.TrimLeft(word, ".-")
	return cmp.Or(word[:min(len(word), maxName)], "agent")
}
