package profiles

import (
	"bytes"

	"gopkg.in/yaml.v3"
)

// The parser takes some 200 bytes for each value, and an alias stands for all that it names.
const (
	maxValues   = 200_000
	maxExpanded = 32 << 20
)

// checkDensity bounds the number of values before the parser sees them, by counting the marks that an entry can follow.
func checkDensity(data []byte, at Origin) error {
	marks := 0
	for _, mark := range []string{"\n", "\r", "\u0085", "\u2028", "\u2029", ",", "[", "{", "- ", "? "} {
		marks += bytes.Count(data, []byte(mark))
	}
	if marks > maxValues {
		return at.Errorf("the profile has more than 200,000 lines and entries; use fewer, wider rules")
	}
	return nil
}

// checkExpansion bounds what a document comes to once its aliases are followed.
func checkExpansion(root *yaml.Node, at Origin) error {
	values, size := 0, 0
	for pending := []*yaml.Node{root}; len(pending) > 0; {
		node := followAlias(pending[len(pending)-1])
		pending = append(pending[:len(pending)-1], node.Content...)
		values += len(node.Content)
		size += len(node.Value)
		if values > 2*maxValues || size > maxExpanded {
			return at.Errorf("its aliases stand for more than 400,000 values or 32 MiB; write the entries out")
		}
	}
	return nil
}
