package git

import (
	"errors"
	"strconv"
	"strings"
)

// Key names a setting. Section and Name are in lower case, and Subsection is as written.
type Key struct{ Section, Subsection, Name string }

// Setting is one assignment in a config file. A name without a value has the value "true".
type Setting struct {
	Key
	Value string
	// start and end are the assignment's place in the file, with the end of its line.
	start, end int
}

// Config is the text of a config file, and the settings in it.
type Config struct {
	Text     string
	Settings []Setting
}

// ErrConfigSyntax means that git would refuse the file.
var ErrConfigSyntax = errors.New("git cannot parse this config file")

// whiteSpace is what git's own isspace matches.
const whiteSpace = " \t\r\n"

// ParseConfig reads a config file as git does, without following its includes.
// After an error, the result holds the settings before it.
func ParseConfig(text string) (Config, error) {
	config := Config{Text: text}
	p := parser{text: text, at: len(text) - len(strings.TrimPrefix(text, "\ufeff"))}
	var section Key
	for p.at < len(text) {
		start := p.at
		valid := true
		switch c := p.next(); {
		case isSpace(c):
		case c == '#' || c == ';':
			p.skipLine()
		case c == '[':
			section, valid = p.header()
		case isLetter(c):
			p.at = start
			setting := Setting{Key: section, start: start}
			setting.Name, setting.Value, valid = p.assignment()
			setting.end = p.at
			if valid {
				config.Settings = append(config.Settings, setting)
			}
		default:
			valid = false
		}
		if !valid {
			return config, ErrConfigSyntax
		}
	}
	return config, nil
}

// ReadConfig returns as much of a config file as can be parsed. A missing file is empty.
func ReadConfig(path string) Config {
	config, _ := ParseConfig(Text(path))
	return config
}

// Values returns each value of a key, in order.
func (c Config) Values(key Key) []string {
	var values []string
	for _, setting := range c.Settings {
		if setting.Key == key {
			values = append(values, setting.Value)
		}
	}
	return values
}

// HashSize returns the length in bytes of an object's name in the repository that has this config.
func (c Config) HashSize() int {
	formats := c.Values(Key{Section: "extensions", Name: "objectformat"})
	if len(formats) > 0 && formats[len(formats)-1] == "sha256" {
		return 32
	}
	return 20
}

// IsTrue reads a boolean as git does.
func IsTrue(value string) bool {
	switch strings.ToLower(value) {
	case "true", "yes", "on":
		return true
	}
	number, _ := strconv.Atoi(value)
	return number != 0
}

type parser struct {
	text string
	at   int
}

// next returns the next byte. CRLF and the end of the text both read as a newline.
func (p *parser) next() byte {
	if p.at == len(p.text) {
		return '\n'
	}
	if strings.HasPrefix(p.text[p.at:], "\r\n") {
		p.at++
	}
	p.at++
	return p.text[p.at-1]
}

func (p *parser) skipLine() {
	for c := p.next(); c != '\n'; {
		c = p.next()
	}
}

// word reads letters, digits, hyphens and any of the extra bytes, and returns them in lower case.
func (p *parser) word(extra string) string {
	start := p.at
	for p.at < len(p.text) {
		c := p.text[p.at]
		if !isLetter(c) && (c < '0' || c > '9') && c != '-' && strings.IndexByte(extra, c) < 0 {
			break
		}
		p.at++
	}
	return strings.ToLower(p.text[start:p.at])
}

// header reads the rest of [section], [section "subsection"] or the older [section.subsection].
func (p *parser) header() (key Key, valid bool) {
	name := p.word(".")
	c := p.next()
	if c != ']' {
		if !isSpace(c) {
			return key, false
		}
		for isSpace(c) && c != '\n' {
			c = p.next()
		}
		if c != '"' {
			return key, false
		}
		subsection, closed := p.subsection()
		if !closed || p.next() != ']' {
			return key, false
		}
		name += "." + subsection
	}
	key.Section, key.Subsection, _ = strings.Cut(name, ".")
	return key, name != ""
}

func (p *parser) subsection() (name string, closed bool) {
	var text []byte
	for {
		c := p.next()
		if c == '"' {
			return string(text), true
		}
		if c == '\\' {
			c = p.next()
		}
		if c == '\n' {
			return "", false
		}
		text = append(text, c)
	}
}

func (p *parser) assignment() (name, value string, valid bool) {
	name = p.word("")
	c := p.next()
	for c == ' ' || c == '\t' {
		c = p.next()
	}
	switch c {
	case '\n':
		return name, "true", true
	case '=':
		value, valid = p.value()
	}
	return name, value, valid
}

func (p *parser) value() (value string, valid bool) {
	var text []byte
	quoted := false
	// kept is the length without white space that may turn out to end the value.
	kept := 0
	for {
		c := p.next()
		switch {
		case c == '\n':
			value, _, _ = strings.Cut(string(text[:kept]), "\x00") // git's strings end at a NUL
			return value, !quoted
		case !quoted && (c == '#' || c == ';'):
			p.skipLine()
			value, _, _ = strings.Cut(string(text[:kept]), "\x00")
			return value, true
		case !quoted && isSpace(c):
			if len(text) > 0 {
				text = append(text, c)
			}
			continue
		case c == '"':
			quoted = !quoted
		case c == '\\':
			escaped := p.next()
			if which := strings.IndexByte(`tbn\"`, escaped); which >= 0 {
				text = append(text, "\t\b\n\\\""[which])
			} else if escaped != '\n' {
				return "", false
			}
		default:
			text = append(text, c)
		}
		kept = len(text)
	}
}

func isSpace(c byte) bool  { return strings.IndexByte(whiteSpace, c) >= 0 }
func isLetter(c byte) bool { return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' }
