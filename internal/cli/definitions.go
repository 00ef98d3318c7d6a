package cli

import "github.com/urfave/cli/v2"

// Definitions returns the commands and their flags, from which the manual page is made.
func Definitions() *cli.App { return newApp(commandsByTask()...) }
