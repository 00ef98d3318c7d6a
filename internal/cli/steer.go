package cli

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/urfave/cli/v2"

	"github.com/carrel-sandbox/carrel/internal/supervisor/control"
)

func revokeCommand() *cli.Command {
	var allow repeated
	return &cli.Command{
		Name:      "revoke",
		Usage:     "take a host from a running agent, open connections included",
		ArgsUsage: "NAME",
		Flags:     []cli.Flag{&cli.GenericFlag{Name: "allow", Value: &allow, Usage: "take `HOST[:PORT]` away (repeatable)"}},
		Action: func(c *cli.Context) error {
			line, err := agentOf(c, "revoke NAME --allow HOST", func() bool { return len(allow) > 0 })
			if err != nil {
				return err
			}
			return line.Revoke(c.Context, allow)
		},
	}
}

// agentOf connects to the run that the one operand names. complete is asked once the flags after it are read.
func agentOf(c *cli.Context, usage string, complete func() bool) (*control.Line, error) {
	words, err := operands(c)
	if err != nil || len(words) != 1 || !complete() {
		return nil, cmp.Or(err, fmt.Errorf("write `carrel %s`", usage))
	}
	return control.Find(words[0])
}

// makeAbsolute starts paths at this command's working directory, which the agent's supervisor does not know.
func makeAbsolute(paths []string) error {
	for i, path := range paths {
		if rest, ok := strings.CutPrefix(path+"/", "~/"); ok && os.Getenv("HOME") != "" {
			path = strings.TrimSuffix(os.Getenv("HOME")+"/"+rest, "/")
		} else if path != "" && !filepath.IsAbs(path) {
			here, err := syscall.Getwd()
			if err != nil {
				return err
			}
			path = here + "/" + path
		}
		if paths[i] = path; !utf8.ValidString(path) {
			return fmt.Errorf("%q is not UTF-8; grant a folder above it", path)
		}
	}
	return nil
}
