package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/carrel-sandbox/carrel/internal/textutil"
)

// say writes one of carrel's own messages. They never go to stdout. It bypasses
// os.Stderr, through which a closed pipe would kill the supervisor with SIGPIPE.
func say(text string) { _, _ = syscall.Write(2, []byte("carrel: "+textutil.Escape(text)+"\n")) }

// printJSON prints the one report of a --json, indented.
func printJSON(report any) error {
	data, err := json.MarshalIndent(report, "", "  ")
	if err != nil {
		return err
	}
	return printEscapedJSON(data)
}

// printJSONLine prints a value on one line.
func printJSONLine(value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return printEscapedJSON(data)
}

// printEscapedJSON keeps an agent's text harmless in a terminal. JSON itself escapes only some of
// the characters that can move a cursor or reorder a line.
func printEscapedJSON(data []byte) error {
	escaped := make([]byte, 0, len(data)+1)
	for _, r := range string(data) {
		if r == '\n' || strconv.IsPrint(r) {
			escaped = utf8.AppendRune(escaped, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	_, err := os.Stdout.Write(append(escaped, '\n'))
	return err
}
