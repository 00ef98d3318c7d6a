package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const srtHelp = `Usage: srt [options] [--] [command...]

Run a command in a sandbox that srt's settings describe. This is carrel.

Options:
  -s, --settings <path>  read this file (default: ~/.srt-settings.json)
  -c <command>           run this string with bash
  --control-fd <fd>      read new settings from this descriptor, one object to a line
  -d, --debug            describe the sandbox, and say what was blocked (or set SRT_DEBUG)
  -V, --version          print the release of srt that carrel imitates
  -h, --help             print this

carrel's own:
  --backend <name>       build the sandbox with native, bwrap, landlock or seatbelt
  --weak                 accept a weak backend, as enableWeakerNestedSandbox does
  --dry-run              print the sandbox and run nothing
  --manager <json>       run for the SandboxManager of carrel's SDK, which writes this option
`

type srtFlags struct {
	settings, script, backend, manager string
	controlFD                          int
	debug, dryRun, weak, help, version bool
	command                            []string
}

// parseSrtFlags stops at the first word of the command. srt does not, and so
// takes the -s of `curl -s` for its own.
func parseSrtFlags(words []string) (*srtFlags, error) {
	f := &srtFlags{}
	var controlFD string
	options := srtOptions{
		switches: map[string]*bool{
			"-d": &f.debug, "--debug": &f.debug,
			"-h": &f.help, "--help": &f.help,
			"-V": &f.version, "--version": &f.version,
			"--dry-run": &f.dryRun, "--weak": &f.weak,
		},
		values: map[string]*string{
			"-s": &f.settings, "--settings": &f.settings,
			"-c": &f.script, "--control-fd": &controlFD, "--backend": &f.backend, "--manager": &f.manager,
		},
	}
	for len(words) > 0 && isOption(words[0]) {
		rest, err := options.parseFirst(words)
		if err != nil {
			return nil, err
		}
		words = rest
	}
	switch {
	case len(words) == 0:
	case words[0] == "--":
		words = words[1:]
	case slices.Contains([]string{"proxy", "windows-install", "windows-uninstall"}, words[0]):
		return nil, fmt.Errorf("carrel has no `srt %s`; to run a program of that name, put -- before it", words[0])
	}
	f.command = words
	if f.script != "" && len(f.command) > 0 {
		return nil, errors.New("there is both -c and a command; put all of it in the one string")
	}
	return f, f.setControlFD(controlFD)
}

func isOption(word string) bool { return strings.HasPrefix(word, "-") && word != "-" && word != "--" }

// srtOptions says where each option is stored.
type srtOptions struct {
	switches map[string]*bool
	values   map[string]*string
}

// parseFirst stores the option that the words start with, and returns the words that are left.
func (o srtOptions) parseFirst(words []string) (rest []string, err error) {
	word, rest := words[0], words[1:]
	name, value, attached := strings.Cut(word, "=")
	isShort := word[1] != '-'
	if isShort {
		name, value = word[:2], word[2:]
		attached = value != ""
	}
	if o.switches[name] != nil && (isShort || !attached) {
		*o.switches[name] = true
		if attached { // -ds FILE is -d -s FILE
			rest = append([]string{"-" + value}, rest...)
		}
		return rest, nil
	}
	if o.values[name] == nil {
		return nil, fmt.Errorf("unknown option '%s'; see --help", name)
	}
	if !attached && len(rest) > 0 {
		value, rest = rest[0], rest[1:]
	}
	// An unset shell variable must not bring in the default settings.
	if value == "" && name != "-c" {
		return nil, fmt.Errorf("option '%s' argument missing", name)
	}
	*o.values[name] = value
	return rest, nil
}

func (f *srtFlags) setControlFD(word string) error {
	if word == "" {
		return nil
	}
	fd, err := strconv.ParseUint(word, 10, 31)
	if err != nil || fd < 3 {
		return fmt.Errorf("option '--control-fd' argument '%s' is invalid. must be an integer file descriptor >= 3",
			word)
	}
	f.controlFD = int(fd)
	return nil
}
