package jsontree

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"
)

func flatten(node *yaml.Node) string {
	text := fmt.Sprintf("%d%s(%s)", node.Line, node.Tag, node.Value)
	for _, child := range node.Content {
		text += " " + flatten(child)
	}
	return text
}

func TestNodesKeepLinesOrderAndRepeatedKeys(t *testing.T) {
	const text = "{\"b\": [1e3, \"\\ud83d\\ude00\",], // why\n\t\"a\": null,\n\"b\": true} // end"
	const want = "1!!map() 1!!str(b) 1!!seq() 1!!float(1e3) 1!!str(😀) 2!!str(a) 2!!null() 3!!str(b) 3!!bool(true)"
	for _, lineEnd := range []string{"\n", "\r\n", "\r"} {
		root, err := Parse([]byte(strings.ReplaceAll(text, "\n", lineEnd)))
		if err != nil {
			t.Fatal(err)
		}
		if got := flatten(root); got != want {
			t.Errorf("with %q: got %s", lineEnd, got)
		}
	}
}

func TestASyntaxErrorHasItsLineAndNoSecret(t *testing.T) {
	_, err := Parse([]byte("{\n\"token\": sk-secret}"))
	failure, ok := errors.AsType[*SyntaxError](err)
	if !ok || failure.Line != 2 || strings.Contains(err.Error(), "sk-secret") {
		t.Errorf("got %#v", err)
	}
}

func TestLooksLikeJSON(t *testing.T) {
	for text, want := range map[string]bool{
		" \n{}": true, "\ufeff{}": true, "{\x00}\x00": true, "// mine\n{}": true,
		"": false, "extends: [default]": false, "# {": false,
	} {
		if LooksLikeJSON([]byte(text)) != want {
			t.Errorf("%q: got %v", text, !want)
		}
	}
}
