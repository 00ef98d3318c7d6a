package srt

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"

	"github.com/carrel-sandbox/carrel/internal/textutil"
	"github.com/carrel-sandbox/carrel/profiles"
)

const (
	maxSize = 4 << 20
	// maxBrackets bounds the parser's recursion.
	maxBrackets = 50_000
)

// node is a JSON value, and where it was written.
type node struct {
	value hujson.ValueTrimmed
	at    profiles.Origin
	// breaks are the offsets of the file's line ends.
	breaks []int
}

// parse reads one JSON object, which may have comments and trailing commas.
func parse(data []byte, at profiles.Origin) (node, error) {
	if len(data) > maxSize {
		return node{}, at.Errorf("the settings are larger than 4 MiB; use fewer, wider rules")
	}
	data, err := textutil.ToUTF8(data)
	switch {
	case err != nil:
		return node{}, at.Errorf("%w", err)
	case len(bytes.TrimSpace(data)) == 0:
		return node{}, at.Errorf("the file is empty; put settings in it, or delete it")
	case !utf8.Valid(data):
		return node{}, at.Errorf("the file is not in UTF-8; save it so")
	case bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) > maxBrackets:
		return node{}, at.Errorf("the settings have more than %d opening brackets; use fewer, wider rules", maxBrackets)
	}
	// A comment must end in a line feed, also at the end or where lines end in a bare CR.
	data = append(bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n")), '\n')
	value, err := hujson.Parse(data)
	if err != nil {
		place, cause, _ := strings.Cut(strings.TrimPrefix(err.Error(), "hujson: "), ": ")
		_, _ = fmt.Sscanf(place, "line %d", &at.Line)
		// The literal is not shown: it may be a token that lacks its quotes.
		if strings.HasPrefix(cause, "invalid literal") {
			cause = `a key or value is not in plain double quotes, or holds a lone \`
		}
		return node{}, at.Errorf("not valid JSON: %s", cause)
	}
	file := node{at: at}
	for i, b := range data {
		if b == '\n' {
			file.breaks = append(file.breaks, i)
		}
	}
	root := file.child(value)
	if !root.isObject() {
		return root, root.wrongType("an object, written {...}")
	}
	return root, nil
}

func (n node) child(value hujson.Value) node {
	before, _ := slices.BinarySearch(n.breaks, value.StartOffset)
	n.value, n.at.Line = value.Value, before+1
	return n
}

func (n node) isObject() bool { return n.value.Kind() == '{' }
func (n node) isList() bool   { return n.value.Kind() == '[' }
func (n node) isNull() bool   { return n.value.Kind() == 'n' }

// saysNothing is true of the values that leave a feature off.
func (n node) saysNothing() bool {
	list, isList := n.value.(*hujson.Array)
	return n.isNull() || n.value.Kind() == 'f' || isList && len(list.Elements) == 0
}

// A decoder takes the value of one key. None is called for null, which stands for a missing key.
type decoder func(node) error

type keys map[string]decoder

// all yields the members of an object, and nothing for any other value.
func (n node) all(yield func(key string, value node) bool) {
	object, isObject := n.value.(*hujson.Object)
	for i := 0; isObject && i < len(object.Members); i++ {
		member := object.Members[i]
		name, _ := member.Name.Value.(hujson.Literal)
		key, value := name.String(), n.child(member.Name)
		value.value, value.at.Key = member.Value.Value, strings.TrimPrefix(n.at.Key+"."+key, ".")
		if !yield(key, value) {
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

// members calls visit for each member of an object that is not null.
func (n node) members(visit func(key string, value node) error) error {
	if !n.isObject() {
		return n.wrongType("an object, written {...}")
	}
	firstLine := map[string]int{}
	for key, value := range n.all {
		// srt would drop the first, whatever it denies.
		if line, repeated := firstLine[key]; repeated && !isRemark(key) {
			return value.at.Errorf("repeated key, first written on line %d; merge the two", line)
		}
		if firstLine[key] = value.at.Line; !value.isNull() {
			if err := visit(key, value); err != nil {
				return err
			}
		}
	}
	return nil
}

// isRemark is true of the keys by which people put comments into plain JSON.
func isRemark(key string) bool {
	return strings.HasPrefix(key, "//") || key == "$schema" || key == "$comment" || key == "_comment"
}

func list(item decoder) decoder {
	return func(n node) error {
		array, ok := n.value.(*hujson.Array)
		if !ok {
			return n.wrongType("a list, written [...]")
		}
		for _, element := range array.Elements {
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
		literal, _ := n.value.(hujson.Literal)
		if literal.Kind() != '"' {
			return n.wrongType("a string")
		}
		value := literal.String()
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
		if *into = value; !slices.Contains(choices, value.Value) {
			return value.Origin.Errorf(`write "%s"`, strings.Join(choices, `" or "`))
		}
		return nil
	})
}

func boolean(into *profiles.Switch) decoder {
	return func(n node) error {
		if kind := n.value.Kind(); kind != 't' && kind != 'f' {
			return n.wrongType("true or false")
		}
		*into = profiles.Switch{Set: true, On: n.value.Kind() == 't', Origin: n.at}
		return nil
	}
}

// number decodes a whole number from 1 to most.
func number(into *profiles.Text, most int) decoder {
	return func(n node) error {
		literal, _ := n.value.(hujson.Literal)
		value := literal.Float()
		if literal.Kind() != '0' || value < 1 || value > float64(most) || value != float64(int(value)) {
			return n.at.Errorf("expected a whole number from 1 to %d, without quotes", most)
		}
		*into = profiles.Text{Value: strconv.Itoa(int(value)), Origin: n.at}
		return nil
	}
}

func (n node) wrongType(want string) error {
	found := map[hujson.Kind]string{'{': "an object", '[': "a list", '"': "a string", '0': "a number", 'n': "null", 't': "true", 'f': "false"}
	return n.at.Errorf("expected %s, found %s", want, found[n.value.Kind()])
}

// orEmpty lets the empty string stand for a missing key.
func orEmpty(decode decoder) decoder {
	return func(n node) error {
		if literal, _ := n.value.(hujson.Literal); string(literal) == `""` {
			return nil
		}
		return decode(n)
	}
}
