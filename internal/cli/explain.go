package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/carrel-sandbox/carrel/internal/textutil"
	"github.com/carrel-sandbox/carrel/sandbox"
)

func explainCommand() *cli.Command {
	var f profileFlags
	return &cli.Command{
		Name:      "explain",
		Usage:     "say whether a profile allows something, and by which rule",
		ArgsUsage: "read|write PATH | connect HOST:PORT | request METHOD URL | push REPOSITORY BRANCH",
		Flags:     f.flags(),
		Action:    f.explain,
	}
}

func hasTwoOperands(kind string) bool { return kind == "request" || kind == "push" }

func (f *profileFlags) explain(c *cli.Context) error {
	words, err := operands(c)
	if err != nil {
		return err
	}
	if len(words) == 3 && hasTwoOperands(words[0]) {
		words = []string{words[0], words[1] + " " + words[2]}
	}
	if len(words) != 2 {
		return errors.New("write `carrel explain read PATH`, `write PATH`, `connect HOST:PORT`, " +
			"`request METHOD URL` or `push REPOSITORY BRANCH`")
	}
	kind, target := words[0], words[1]
	if rest, ok := strings.CutPrefix(target+"/", "~/"); ok && (kind == "read" || kind == "write") {
		target = os.Getenv("HOME") + "/" + rest
	}
	cmd := &sandbox.Cmd{}
	cmd.Profile, cmd.Err = f.load(c)
	allowed, answer, err := cmd.Explain(kind, target)
	if err != nil {
		return err
	}
	shown := textutil.Quote(answer.Target)
	if hasTwoOperands(kind) {
		shown = textutil.Escape(answer.Target)
	}
	verdict := "denied"
	if allowed {
		verdict = "allowed"
	}
	fmt.Printf("%s: %s %s\n  rule: %s\n", verdict, kind, shown, textutil.Escape(answer.Rule))
	if answer.Mend != "" {
		fmt.Printf("  to allow it: %s\n", textutil.Escape(answer.Mend))
	}
	if !allowed {
		return exitStatus(1)
	}
	return nil
}
