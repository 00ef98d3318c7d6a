package profiles

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/carrel-sandbox/carrel/internal/jsontree"
	"github.com/carrel-sandbox/carrel/internal/textutil"
)

// parse returns the single document in data.
func parse(data []byte, at Origin) (*yaml.Node, error) {
	data, err := textutil.ToUTF8(data)
	if err != nil {
		return nil, at.Errorf("%w", err)
	}
	if err := checkDensity(data, at); err != nil {
		return nil, err
	}
	// YAML parsers stumble on JSON's tabs and surrogate pairs. json.Valid also bounds the nesting.
	if bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) && json.Valid(data) {
		return jsontree.Parse(data)
	}
	stream := yaml.NewDecoder(bytes.NewReader(data))
	var document, extra yaml.Node
	switch err := stream.Decode(&document); {
	case errors.Is(err, io.EOF), err == nil && isNull(document.Content[0]):
		return nil, at.Errorf("the profile is empty; write at least one key, or {} to grant only the system's files")
	case err != nil:
		return nil, syntaxError(err, data, at)
	}
	for {
		switch err := stream.Decode(&extra); {
		case errors.Is(err, io.EOF):
			return document.Content[0], checkExpansion(document.Content[0], at)
		case err != nil:
			return nil, syntaxError(err, data, at)
		case !isNull(extra.Content[0]):
			at.Line = extra.Line
			return nil, at.Errorf("a second document starts here; remove the --- or use extends")
		}
	}
}

// syntaxError moves the parser's line number into the origin and adds the remedy
// for the commonest slips.
func syntaxError(err error, data []byte, at Origin) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	at.Line = 1
	if place, rest, ok := strings.Cut(message, ": "); ok {
		if line, err := strconv.Atoi(strings.TrimPrefix(place, "line ")); err == nil {
			at.Line = line
			message = rest
		}
	}
	switch {
	case strings.Contains(message, "alphabetic or numeric"), strings.Contains(message, "unknown anchor"):
		message += `; quote a value that starts with *, as in "*.example.com"`
	case strings.Contains(message, "cannot start any token"), strings.Contains(message, "tab character"):
		message += "; indent with spaces, and quote a value that starts with @, % or `"
	case strings.Contains(message, "expected ','") && bytes.Contains(data, []byte("${")):
		message += `; between [ and ], quote a value that holds ${...}`
	}
	return at.Errorf("not valid YAML: %s", message)
}
