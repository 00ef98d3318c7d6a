package cli

import (
	"encoding/json"
	"os"
	"syscall"

	"github.com/carrel-sandbox/carrel/internal/textutil"
)

// say writes one of carrel's own messages. They never go to stdout. It bypasses
// os.Stderr, through which a closed pipe would kill the supervisor with SIGPIPE.
func say(text string) { _, _ = syscall.Write(2, []byte("carrel: "+textutil.Escape(text)+"\n")) }

// printJSON is the output of every --json.
func printJSON(report any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(report)
}
