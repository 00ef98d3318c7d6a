package sbpl

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

// form is a word, a string without its quotes, or a list.
type form struct {
	word   string
	quoted bool
	list   []form
}

var token = regexp.MustCompile(`[()]|"[^"\\]*"|[^\s()]+`)

func parse(t *testing.T, text string) []form {
	t.Helper()
	open := [][]form{nil}
	for _, word := range token.FindAllString(text, -1) {
		next := form{word: strings.Trim(word, `"`), quoted: word[0] == '"'}
		switch last := len(open) - 1; {
		case word == "(":
			open = append(open, nil)
			continue
		case word == ")" && (last == 0 || len(open[last]) == 0):
			t.Fatalf("a stray or empty list in:\n%s", text)
		case word == ")":
			next, open = form{list: open[last]}, open[:last]
		}
		open[len(open)-1] = append(open[len(open)-1], next)
	}
	if len(open) != 1 {
		t.Fatalf("an open list in:\n%s", text)
	}
	return open[0]
}

type rule struct {
	allows     bool
	operations []string
	filters    []form
	message    string
}

// model answers as Seatbelt is known to, from a profile's text and parameters alone.
type model struct {
	t          *testing.T
	rules      []rule
	parameters map[string]string
	// naming holds the rules for each operation or wildcard, in order.
	naming map[string][]rule
}

// object is what an operation is tried on: its value for each kind of filter.
type object map[string]string

func file(path string) object { return object{"path": path} }

// beyondDefault are the operations that (deny default) is reported to leave allowed.
var beyondDefault = []string{
	"process-info-pidinfo", "file-map-executable", "file-link", "file-clone", "system-fcntl", "nvram-get", "iokit-get-properties",
}

func generate(t *testing.T, r Request) Profile {
	t.Helper()
	profile, err := Generate(r)
	if err != nil {
		t.Fatal(err)
	}
	return profile
}

func load(t *testing.T, profile Profile) *model {
	t.Helper()
	m := &model{t: t, parameters: map[string]string{}, naming: map[string][]rule{}}
	for _, p := range profile.Parameters {
		m.parameters[p.Name] = p.Value
	}
	body, versioned := strings.CutPrefix(profile.Text, "(version 1)\n")
	if !versioned || len(m.parameters) != len(profile.Parameters) {
		t.Fatalf("no version, or a repeated parameter, in %+v", profile)
	}
	for _, f := range parse(t, body) {
		r := rule{allows: f.list[0].word == "allow"}
		for _, part := range f.list[1:] {
			switch {
			case part.list == nil:
				r.operations = append(r.operations, part.word)
			case part.list[0].word == "with":
				r.message = part.list[2].word
			default:
				r.filters = append(r.filters, part)
			}
		}
		m.rules = append(m.rules, r)
		for _, name := range r.operations {
			m.naming[name] = append(m.naming[name], r)
		}
	}
	return m
}

// allows tries the rules that name the operation, then those for each wider wildcard.
func (m *model) allows(operation string, o object) bool {
	names := []string{operation}
	for end := len(operation); end > 0; end = strings.LastIndexByte(operation[:end], '-') {
		names = append(names, operation[:end]+"*")
	}
	if !slices.Contains(beyondDefault, operation) {
		names = append(names, "default")
	}
	for _, name := range names {
		for _, r := range slices.Backward(m.naming[name]) {
			if len(r.filters) == 0 || slices.ContainsFunc(r.filters, func(f form) bool { return m.matches(f, o) }) {
				return r.allows
			}
		}
	}
	return true
}

func (m *model) matches(f form, o object) bool {
	kind, arguments := f.list[0].word, f.list[1:]
	switch kind {
	case "require-all":
		return !slices.ContainsFunc(arguments, func(f form) bool { return !m.matches(f, o) })
	case "literal":
		return o["path"] == m.value(arguments[0])
	case "subpath":
		rest, ok := strings.CutPrefix(o["path"], m.value(arguments[0]))
		return ok && (rest == "" || rest[0] == '/')
	case "prefix":
		return strings.HasPrefix(o["path"], m.value(arguments[0]))
	case "local", "remote":
		address, ok := o[kind+" "+arguments[0].word]
		if arguments[0].word == "unix-socket" {
			return ok && m.matches(arguments[1], file(address))
		}
		return ok && address == arguments[1].word
	}
	kind, byPrefix := strings.CutSuffix(kind, "-prefix")
	value, ok := o[kind]
	return ok && slices.ContainsFunc(arguments, func(f form) bool {
		return value == f.word || byPrefix && strings.HasPrefix(value, f.word)
	})
}

func (m *model) value(f form) string {
	if len(f.list) != 2 || f.list[0].word != "param" || m.parameters[f.list[1].word] == "" {
		m.t.Fatalf("%+v is not a defined parameter", f)
	}
	return m.parameters[f.list[1].word]
}

func TestModelFollowsTheLanguage(t *testing.T) {
	const x = ` (subpath (param "X")))`
	for text, want := range map[string]bool{
		"":                   false,
		"(allow file-read*)": true,
		"(allow file-read*" + x + "(deny file-read*" + x:     false,
		"(deny file-read*" + x + "(allow file-read*" + x:     true,
		"(allow file-read-data" + x + "(deny file-read*" + x: true,
		`(allow file-read* (literal (param "X")))`:           false,
	} {
		m := load(t, Profile{"(version 1)\n(deny default)" + text, []Parameter{{"X", "/x"}}})
		if got := m.allows("file-read-data", file("/x/y")); got != want {
			t.Errorf("%s: allowed is %t", text, got)
		}
	}
}
