package save

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// The YAML parser says where a node starts, but not where it ends. So the new text is tried at each
// place after that start, until the file parses to exactly the old data plus the one entry.

// maxTries bounds those places. The right one is nearly always the first.
const maxTries = 200

// insertion is text to add, and where to look for its place.
type insertion struct {
	text string
	// from is the node at whose start the search begins.
	from *yaml.Node
	// fits reports whether the text may go between two characters.
	fits func(before, after byte) bool
}

// insert returns text with one more entry, or as it is if it has the entry.
func insert(text string, entry Entry) (string, error) {
	if strings.Contains(text, "\r") && !strings.Contains(text, "\n") {
		changed, err := insert(strings.ReplaceAll(text, "\r", "\n"), entry)
		return strings.ReplaceAll(changed, "\n", "\r"), err
	}
	var document yaml.Node
	var want map[string]any
	if yaml.Unmarshal([]byte(text), &document) != nil || document.Decode(&want) != nil || want == nil {
		return "", errors.New("it is not a valid profile any more")
	}
	section, _ := want[entry.Section].(map[string]any)
	list, _ := section[entry.Key].([]any)
	if slices.Contains(list, any(entry.Value)) {
		return text, nil
	}
	// The section is copied, since an alias elsewhere may share it.
	changed := map[string]any{}
	maps.Copy(changed, section)
	changed[entry.Key] = append(slices.Clone(list), entry.Value)
	want[entry.Section] = changed

	add := plan(document.Content[0], []string{entry.Section, entry.Key}, quote(entry.Value))
	if strings.Contains(text, "\r\n") {
		add.text = strings.ReplaceAll(add.text, "\n", "\r\n")
	}
	padded := text + "\n"
	tries := 0
	for at := offsetOf(add.from, text) + 1; at < len(padded) && tries < maxTries; at++ {
		if !add.fits(padded[at-1], padded[at]) {
			continue
		}
		tries++
		candidate := text[:at] + add.text + text[at:]
		var got map[string]any
		if yaml.Unmarshal([]byte(candidate), &got) == nil && reflect.DeepEqual(got, want) {
			return candidate, nil
		}
	}
	return "", errors.New("the list is written in a way that carrel cannot extend, such as with an alias")
}

// plan says how to add value to the list that keys lead to from node, in the style that is used there.
func plan(node *yaml.Node, keys []string, value string) insertion {
	if len(keys) > 0 {
		for pair := range slices.Chunk(node.Content, 2) {
			if len(pair) < 2 || pair[0].Value != keys[0] {
				continue
			}
			if pair[1].ShortTag() == "!!null" {
				return insertion{" " + flow(keys[1:], value), pair[0], after(':')}
			}
			return plan(pair[1], keys[1:], value)
		}
	}
	if node.Style&yaml.FlowStyle == 0 {
		return insertion{block(node, keys, value), lastLeaf(node), atLineEnd}
	}
	if len(keys) > 0 {
		value = quote(keys[0]) + ": " + flow(keys[1:], value)
	}
	if len(node.Content) == 0 {
		return insertion{value, node, after('[', '{')}
	}
	return insertion{", " + value, lastLeaf(node), atTokenEnd}
}

// flow nests value in a list, and that in the keys. It is valid JSON too, as the profile may be.
func flow(keys []string, value string) string {
	if len(keys) == 0 {
		return "[" + value + "]"
	}
	return "{" + quote(keys[0]) + ": " + flow(keys[1:], value) + "}"
}

// block returns new lines for the end of a list or mapping in block style.
func block(node *yaml.Node, keys []string, value string) string {
	indent := "\n" + strings.Repeat(" ", max(0, node.Column-1))
	switch len(keys) {
	case 0:
		return indent + "- " + value
	case 1:
		return fmt.Sprintf("%s%s: [%s]", indent, keys[0], value)
	}
	return fmt.Sprintf("%s%s:%[1]s  %[3]s: [%s]", indent, keys[0], keys[1], value)
}

func quote(text string) string {
	quoted, _ := json.Marshal(text) // a string always encodes
	return string(quoted)
}

func lastLeaf(node *yaml.Node) *yaml.Node {
	for len(node.Content) > 0 {
		last := node.Content[len(node.Content)-1]
		if last.ShortTag() == "!!null" && len(node.Content) > 1 {
			last = node.Content[len(node.Content)-2] // an empty value has no place of its own
		}
		node = last
	}
	return node
}

// offsetOf turns a node's line and column, which counts characters, into a byte offset.
func offsetOf(node *yaml.Node, text string) int {
	line, column := 1, 1
	for offset, c := range text {
		if line == node.Line && column == node.Column {
			return offset
		}
		column++
		if c == '\n' {
			line++
			column = 1
		}
	}
	return len(text)
}

func after(characters ...byte) func(before, _ byte) bool {
	return func(before, _ byte) bool { return slices.Contains(characters, before) }
}

func atLineEnd(before, after byte) bool { return after == '\r' || after == '\n' && before != '\r' }

func atTokenEnd(before, after byte) bool {
	return before > ' ' && (after <= ' ' || strings.IndexByte(",]}", after) >= 0)
}
