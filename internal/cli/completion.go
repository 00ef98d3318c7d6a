package cli

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/carrel-sandbox/carrel/profiles"
)

// Each script asks carrel itself, with the words before the cursor, and falls back on file names.
var completionScripts = map[string]string{
	"bash": `_carrel() {
	local words=$(carrel completion words "${COMP_WORDS[@]:1:COMP_CWORD}")
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "${COMP_WORDS[COMP_CWORD]}")
}
complete -o default -F _carrel carrel
`,
	"zsh": `_carrel() {
	compadd -- ${(f)"$(carrel completion words "${(@)words[2,CURRENT]}")"} || _files
}
compdef _carrel carrel
`,
	"fish": `complete -c carrel \
	-a '(carrel completion words (commandline -opc)[2..] (commandline -ct | string collect -a))'
`,
}

func completionCommand() *cli.Command {
	return &cli.Command{
		Name:      "completion",
		Usage:     "print a shell's completion script",
		ArgsUsage: "bash|zsh|fish",
		Action:    complete,
	}
}

func complete(c *cli.Context) error {
	if c.Args().First() == "words" {
		fmt.Println(strings.Join(candidates(c.App, c.Args().Tail()), "\n"))
		return nil
	}
	script, known := completionScripts[c.Args().First()]
	if !known {
		return errors.New("name the shell, as in `source <(carrel completion bash)`; there are bash, zsh and fish")
	}
	fmt.Print(script)
	return nil
}

// candidates returns what the last of the words could be.
func candidates(app *cli.App, words []string) (found []string) {
	if len(words) <= 1 {
		for _, command := range app.VisibleCommands() {
			found = append(found, command.Name)
		}
		return found
	}
	command := app.Command(words[0])
	previous := words[len(words)-2]
	switch {
	case command == nil:
	case previous == "-p" || previous == "--profile":
		named, _ := filepath.Glob(filepath.Join(cmp.Or(profiles.Folder(), "/nonexistent"), "*.yaml"))
		for _, file := range named {
			// Only plain words, since bash expands what it is offered.
			if name := strings.TrimSuffix(filepath.Base(file), ".yaml"); name == profiles.PlainWord(name) {
				found = append(found, name)
			}
		}
		return append(found, profiles.PresetNames()...)
	case strings.HasPrefix(words[len(words)-1], "-"):
		for _, flag := range command.Flags {
			found = append(found, dashed(flag.Names()[0]))
		}
	case previous == "presets":
		return profiles.PresetNames()
	case previous == "--backend":
		return []string{"auto", "native", "bwrap", "landlock", "seatbelt"}
	case previous == "explain":
		return []string{"read", "write", "connect", "request", "push"}
	}
	return found
}

func dashed(flag string) string {
	if len(flag) == 1 {
		return "-" + flag
	}
	return "--" + flag
}
