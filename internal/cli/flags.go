package cli

import (
	"flag"
	"io"

	"github.com/urfave/cli/v2"
)

// repeated is a flag that may be given many times. Unlike cli.StringSlice, it
// keeps commas and spaces.
type repeated []string

func (r *repeated) Set(value string) error {
	*r = append(*r, value)
	return nil
}

func (r *repeated) String() string { return "" }

// boolFlag is a switch whose help does not end in "(default: false)".
func boolFlag(name, usage string) cli.Flag {
	return &cli.BoolFlag{Name: name, Usage: usage, DisableDefaultText: true}
}

// operands returns the arguments that are not flags, and reads the flags that
// follow them, which package cli leaves alone.
func operands(c *cli.Context) (words []string, err error) {
	for rest := c.Args().Slice(); len(rest) > 0 && err == nil; {
		words = append(words, rest[0])
		rest, err = readFlags(c, rest[1:])
	}
	return words, err
}

// readFlags reads the command's flags at the start of some words, and returns the rest.
func readFlags(c *cli.Context, words []string) ([]string, error) {
	late := flag.NewFlagSet("", flag.ContinueOnError)
	late.SetOutput(io.Discard)
	for _, known := range c.Command.Flags {
		for _, name := range known.Names() {
			set := func(value string) error { return c.Set(name, value) }
			if _, isSwitch := known.(*cli.BoolFlag); isSwitch {
				late.BoolFunc(name, "", set)
			} else {
				late.Func(name, "", set)
			}
		}
	}
	if err := late.Parse(words); err != nil {
		return nil, usageError(c, err, true)
	}
	return late.Args(), nil
}
