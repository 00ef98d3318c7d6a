// Manual prints carrel's manual page, from the command line's own definitions.
//
//	go run ./scripts/manual VERSION DATE
package main

import (
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/cli"
)

const description = `.SH DESCRIPTION
carrel runs one agent's command in a sandbox.
A profile lists the files, hosts and variables that the command may have, and what is not listed is absent.
If a rule cannot be enforced, the command does not start.
.PP
With no profile, the working directory is writable, the toolchains on PATH are readable, and there is no network.
`

const ending = `.SH EXIT STATUS
.B carrel run
gives the command's own status, or dies by the signal that killed it. Otherwise:
.TP
1
check found a fault, explain a denial, or doctor no backend that works.
.TP
124
The time limit ended the command.
.TP
125
carrel refused or failed.
.TP
126
The command is not executable.
.TP
127
The command was not found inside.
.SH FILES
.TP
.I $XDG_CONFIG_HOME/carrel/profiles/NAME.yaml
The profile NAME. Without that variable, the folder is in ~/.config.
.SH EXAMPLES
.EX
carrel init \-\-name app
carrel run \-p app npm test
carrel run \-\-allow example.com curl https://example.com
.EE
.SH SEE ALSO
The profile's keys and the threat model are in /usr/share/doc/carrel/docs, or in the archive's docs.
`

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: manual VERSION DATE")
	}
	version, date := os.Args[1], os.Args[2]
	app := cli.Definitions()
	fmt.Printf(".TH CARREL 1 %s \"carrel %s\"\n", date, version)
	fmt.Printf(".SH NAME\ncarrel \\- %s\n.SH SYNOPSIS\n", roff(app.Usage))
	for _, command := range app.VisibleCommands() {
		operands := command.ArgsUsage
		if len(command.VisibleFlags()) > 0 {
			operands = "[flags] " + operands
		}
		fmt.Printf(".B carrel %s\n%s\n.br\n", command.Name, roff(strings.TrimSpace(operands)))
	}
	fmt.Print(".B carrel \\-\\-version\n", description, ".SH COMMANDS\n")
	for _, command := range app.VisibleCommands() {
		fmt.Printf(".SS carrel %s\n%s\n", command.Name, roff(command.Usage))
		for _, flag := range command.VisibleFlags() {
			spelling, usage, _ := strings.Cut(flag.String(), "\t")
			fmt.Printf(".TP\n.B %s\n%s\n", roff(spelling), roff(usage))
		}
	}
	fmt.Print(ending)
}

// roff keeps text from being read as a request, and a flag's dashes from becoming hyphens.
func roff(text string) string {
	return `\&` + strings.NewReplacer(`\`, `\e`, "-", `\-`, `"`, `\(dq`, "\n", " ").Replace(text)
}
