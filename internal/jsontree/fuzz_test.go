package jsontree

import (
	"encoding/json"
	"errors"
	"testing"
)

func FuzzParse(f *testing.F) {
	f.Add("{\"a\": [1.0, null, \"\\ud800\",], // c\r}")
	f.Fuzz(func(t *testing.T, text string) {
		const shallow = 4096 // callers bound the nesting
		if len(text) > shallow {
			return
		}
		_, err := Parse([]byte(text))
		if _, isSyntax := errors.AsType[*SyntaxError](err); err != nil && (!isSyntax || json.Valid([]byte(text))) {
			t.Errorf("%q gives %v", text, err)
		}
	})
}
