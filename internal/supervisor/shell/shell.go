// Package shell lets the commands of an agent's shell tool share a working directory, variables and functions.
//
// No shell process stays. It could be killed or made to hang, and would have to report
// each status itself. Each command gets a new shell, which first reads a script that
// restores the state, and at its end writes such a script for the next. That script comes
// from the sandbox and runs only there, so the supervisor keeps it without reading it.
package shell

import (
	"bytes"
	_ "embed"
	"strings"
)

// Dialect is a kind of shell.
type Dialect struct {
	// Args start the shell.
	Args []string
	// In is the descriptor on which it reads its Input, and Out that on which it writes its state.
	In, Out int
	save    string
}

var (
	//go:embed save.bash
	saveBash string
	//go:embed save.sh
	savePOSIX string
)

// Bash returns the dialect that keeps the whole state. Its descriptors are far from those that scripts use.
func Bash() Dialect {
	const run = `. /dev/fd/197 2>/dev/null; exec 197<&-; trap '{ eval "$__carrel_save"; } >&198 2>/dev/null' EXIT; ` +
		`__carrel_enter && { eval "$__carrel_options"; } 2>/dev/null && eval "$__carrel_command"; ` +
		`{ __carrel_status=$?; eval "$__carrel_save"; exit $__carrel_status; } >&198 2>/dev/null`
	args := []string{"bash", "--noprofile", "--norc", "-O", "expand_aliases", "-c", run}
	return Dialect{Args: args, In: 197, Out: 198, save: saveBash}
}

// POSIX returns the dialect for an image without bash. It cannot list functions or aliases, so those are not kept.
func POSIX() Dialect {
	const run = `. /dev/fd/7 2>/dev/null; exec 7<&-; ` +
		`__carrel_enter && { eval "$__carrel_options"; } 2>/dev/null && eval "$__carrel_command" 8>&-; ` +
		`{ __carrel_status=$?; eval "$__carrel_save"; exit $__carrel_status; } >&8 2>/dev/null`
	return Dialect{Args: []string{"/bin/sh", "-c", run}, In: 7, Out: 8, save: savePOSIX}
}

// State is what a command has left for the next. The zero value is a fresh shell's.
type State struct {
	Dir    string
	script string
}

// Input returns the script that restores a state and holds a command.
// inherited are the names of the variables that every new process has.
func (d Dialect) Input(state State, inherited []string, command string) string {
	var input strings.Builder
	// The command must not run in the wrong folder, if the last one has been removed.
	input.WriteString("__carrel_enter() { :; }\n")
	if state.Dir != "" {
		enter := "__carrel_old=${OLDPWD-}; command cd -- " + quote(state.Dir) + " && OLDPWD=$__carrel_old"
		input.WriteString("__carrel_enter() { " + enter + "; }\n")
		// Or a variable that was unset would come back.
		for _, name := range inherited {
			if isIdentifier(name) {
				input.WriteString("unset " + name + "\n")
			}
		}
	}
	input.WriteString("__carrel_save=" + quote(d.save) + "\n")
	input.WriteString("__carrel_command=" + quote(command) + "\n")
	input.WriteString(state.script)
	return input.String()
}

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

func isIdentifier(name string) bool {
	const letters, digits = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_", "0123456789"
	return name != "" && strings.Trim(name, letters+digits) == "" && !strings.Contains(digits, name[:1])
}

// MaxState bounds what a shell may write on Out.
const MaxState = 8 << 20

// Parse reads what a shell wrote on Out: the working directory and a script, each with a NUL after it.
func Parse(output []byte) (state State, isWhole bool) {
	dir, rest, _ := bytes.Cut(output, []byte{0})
	script, _, isWhole := bytes.Cut(rest, []byte{0})
	return State{Dir: string(dir), script: string(script)}, isWhole
}
