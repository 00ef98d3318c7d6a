package srt

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"gopkg.in/yaml.v3"

	"github.com/carrel-sandbox/carrel/internal/jsontree"
	"github.com/carrel-sandbox/carrel/internal/textutil"
	"github.com/carrel-sandbox/carrel/profiles"
)

const (
	maxSize = 4 << 20
	// maxBrackets bounds the parser's recursion, and maxCommas its memory.
	maxBrackets = 50_000
	maxCommas   = 500_000
)

// node is a JSON value, and where it was written.
type node struct {
	value *yaml.Node
	at    profiles.Origin
}

// parse reads one JSON object, which may have comments and trailing commas.
func parse(data []byte, at profiles.Origin) (node, error) {
	const remedy = "use fewer, wider rules"
	if len(data) > maxSize {
		return node{}, at.Errorf("the settings are larger than 4 MiB; %s", remedy)
	}
	data, err := textutil.ToUTF8(data)
	switch {
	case err != nil:
		return node{}, at.Errorf("%w", err)
	case len(bytes.TrimSpace(data)) == 0:
		return node{}, at.Errorf("the file is empty; put settings in it, or delete it")
	case !utf8.Valid(data):
		return node{}, at.Errorf("the file is not in UTF-8; save it as UTF-8")
	case bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) > maxBrackets:
		return node{}, at.Errorf("the settings have more than %d opening brackets; %s", maxBrackets, remedy)
	case bytes.Count(data, []byte(",")) > maxCommas:
		return node{}, at.Errorf("the settings have more than %d commas; %s", maxCommas, remedy)
	}
	value, err := jsontree.Parse(data)
	if err != nil {
		if syntax, ok := errors.AsType[*jsontree.SyntaxError](err); ok {
			at.Line = syntax.Line
		}
		return node{}, at.Errorf("%w", err)
	}
	root := node{at: at}.child(value)
	if !root.isObject() {
		return root, root.wrongType("an object, written {...}")
	}
	return root, nil
}

func (n node) child(value *yaml.Node) node {
	child := node{value: value, at: n.at}
	child.at.Line = value.Line
	return child
}

func (n node) isObject() bool { return n.value.Tag == jsontree.Object }
func (n node) isList() bool   { return n.value.Tag == jsontree.Array }
func (n node) isString() bool { return n.value.Tag == jsontree.String }
func (n node) isNull() bool   { return n.value.Tag == jsontree.Null }

// isOff is true of the values that leave a feature off: null, false and the empty list.
func (n node) isOff() bool {
	isFalse := n.value.Tag == jsontree.Bool && n.value.Value == "false"
	return n.isNull() || isFalse || n.isList() && len(n.value.Content) == 0
}

// A decoder takes the value of one key. None is called for null, which stands for a missing key.
type decoder func(node) error

type keys map[string]decoder

// all yields the members of an object, and nothing for any other value.
func (n node) all(yield func(key string, value node) bool) {
	if !n.isObject() {
		return
	}
	for pair := range slices.Chunk(n.value.Content, 2) {
		key := pair[0]
		member := node{value: pair[1], at: n.at}
		member.at.Line = key.Line
		member.at.Key = strings.TrimPrefix(n.at.Key+"."+key.Value, ".")
		if !yield(key.Value, member) {
			return
		}
	}
}

func (n node) has(wanted string) bool {
	for key := range n.all {
		if key == wanted {
			return true
		}
	}
	return false
}

// errUnused is what a decoder returns for a key that has no effect on the sandbox, and so may be repeated.
var errUnused = errors.New("the key is not used")

// members calls visit for each member of an object that is not null.
func (n node) members(visit func(key string, value node) error) error {
	if !n.isObject() {
		return n.wrongType("an object, written {...}")
	}
	used := map[string]node{}
	for key, value := range n.all {
		first, repeated := used[key]
		switch {
		case repeated && !isSame(first.value, value.value):
			// srt and Claude Code would drop the first, whatever it denies.
			return value.at.Errorf("repeated key, first written on line %d; merge the two", first.at.Line)
		case repeated, value.isNull():
			continue
		}
		err := visit(key, value)
		if err == nil {
			used[key] = value
		} else if !errors.Is(err, errUnused) {
			return err
		}
	}
	return nil
}

func isSame(a, b *yaml.Node) bool {
	return a.Tag == b.Tag && a.Value == b.Value && slices.EqualFunc(a.Content, b.Content, isSame)
}

// isComment is true of the keys by which people put comments into plain JSON.
func isComment(key string) bool {
	return strings.HasPrefix(key, "//") || key == "$schema" || key == "$comment" || key == "_comment"
}

func list(item decoder) decoder {
	return func(n node) error {
		if !n.isList() {
			return n.wrongType("a list, written [...]")
		}
		for _, element := range n.value.Content {
			if err := item(n.child(element)); err != nil {
				return err
			}
		}
		return nil
	}
}

// text decodes a string that is not empty, and hands it to use.
func text(use func(profiles.Text) error) decoder {
	return func(n node) error {
		if !n.isString() {
			return n.wrongType("a string")
		}
		value := n.value.Value
		if value == "" || strings.ContainsRune(value, 0) {
			return n.at.Errorf("the string is empty or holds a NUL character; correct or remove it")
		}
		return use(profiles.Text{Value: value, Origin: n.at})
	}
}

func set(into *profiles.Text) decoder {
	return text(func(value profiles.Text) error {
		*into = value
		return nil
	})
}

func add(into *[]profiles.Text) decoder {
	return text(func(value profiles.Text) error {
		*into = append(*into, value)
		return nil
	})
}

func oneOf(into *profiles.Text, choices ...string) decoder {
	return text(func(value profiles.Text) error {
		if !slices.Contains(choices, value.Value) {
			return value.Origin.Errorf(`write "%s"`, strings.Join(choices, `" or "`))
		}
		*into = value
		return nil
	})
}

func boolean(into *profiles.Switch) decoder {
	return func(n node) error {
		if n.value.Tag != jsontree.Bool {
			return n.wrongType("true or false")
		}
		*into = profiles.Switch{Set: true, On: n.value.Value == "true", Origin: n.at}
		return nil
	}
}

// number decodes a whole number from 1 to most.
func number(into *profiles.Text, most int) decoder {
	return func(n node) error {
		value, _ := strconv.ParseFloat(n.value.Value, 64) // an error gives a value out of range
		if n.value.Tag != jsontree.Number || value < 1 || value > float64(most) || value != float64(int(value)) {
			return n.at.Errorf("expected a whole number from 1 to %d, without quotes", most)
		}
		*into = profiles.Text{Value: strconv.Itoa(int(value)), Origin: n.at}
		return nil
	}
}

func (n node) wrongType(want string) error {
	found := map[string]string{
		jsontree.Object: "an object",
		jsontree.Array:  "a list",
		jsontree.String: "a string",
		jsontree.Number: "a number",
		jsontree.Bool:   n.value.Value,
		jsontree.Null:   "null",
	}
	return n.at.Errorf("expected %s, found %s", want, found[n.value.Tag])
}

// orEmpty lets the empty string stand for a missing key.
func orEmpty(decode decoder) decoder {
	return func(n node) error {
		if n.isString() && n.value.Value == "" {
			return nil
		}
		return decode(n)
	}
}
