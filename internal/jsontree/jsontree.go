// Package jsontree reads JSON into the nodes that the same text would give as YAML, so that
// line numbers, the order of keys and repeated keys are kept. It reads profiles that are
// written in JSON, and the settings of srt and Claude Code.
package jsontree

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
	"gopkg.in/yaml.v3"

	"github.com/carrel-sandbox/carrel/internal/textutil"
)

// The tags of the nodes.
const (
	Object = "!!map"
	Array  = "!!seq"
	String = "!!str"
	Number = "!!float"
	Bool   = "!!bool"
	Null   = "!!null"
)

// SyntaxError says where a text stops being JSON.
type SyntaxError struct {
	Line  int
	Cause string
}

func (e *SyntaxError) Error() string { return "not valid JSON: " + e.Cause }

// LooksLikeJSON reports whether a file starts as a JSON object does, or with a JSON comment.
func LooksLikeJSON(data []byte) bool {
	text, _ := textutil.ToUTF8(data) // what cannot be decoded is not JSON
	text = bytes.TrimSpace(text)
	return len(text) > 0 && (text[0] == '{' || text[0] == '/')
}

// Parse reads one value from UTF-8 text, which may have comments and trailing commas.
// It recurses for each level of nesting, so the caller must bound that. An error is a *SyntaxError.
func Parse(text []byte) (*yaml.Node, error) {
	// hujson ends a comment only at a line feed.
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	text = append(text, '\n')

	value, err := hujson.Parse(text)
	if err != nil {
		return nil, syntaxError(err)
	}
	var ends lineEnds
	for offset, b := range text {
		if b == '\n' {
			ends = append(ends, offset)
		}
	}
	return ends.convert(value), nil
}

func syntaxError(err error) *SyntaxError {
	place, cause, _ := strings.Cut(strings.TrimPrefix(err.Error(), "hujson: "), ": ")
	// The literal is not shown: it may be a secret that lacks its quotes.
	if strings.HasPrefix(cause, "invalid literal") {
		cause = `a key or value is not in plain double quotes, or holds a lone \`
	}
	failure := &SyntaxError{Cause: cause}
	_, _ = fmt.Sscanf(place, "line %d", &failure.Line) // 0 stands for an unknown line
	return failure
}

// lineEnds are the offsets of a text's line feeds.
type lineEnds []int

func (ends lineEnds) convert(value hujson.Value) *yaml.Node {
	linesBefore, _ := slices.BinarySearch(ends, value.StartOffset)
	node := &yaml.Node{Line: linesBefore + 1}
	switch value := value.Value.(type) {
	case *hujson.Object:
		node.Kind = yaml.MappingNode
		node.Tag = Object
		for _, member := range value.Members {
			node.Content = append(node.Content, ends.convert(member.Name), ends.convert(member.Value))
		}
	case *hujson.Array:
		node.Kind = yaml.SequenceNode
		node.Tag = Array
		for _, element := range value.Elements {
			node.Content = append(node.Content, ends.convert(element))
		}
	case hujson.Literal:
		node.Kind = yaml.ScalarNode
		node.Tag, node.Value = scalar(value)
	}
	return node
}

func scalar(literal hujson.Literal) (tag, value string) {
	switch literal.Kind() {
	case '"':
		return String, literal.String()
	case '0':
		return Number, string(literal)
	case 't', 'f':
		return Bool, string(literal)
	}
	return Null, ""
}
