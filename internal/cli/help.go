package cli

import (
	"slices"

	"github.com/urfave/cli/v2"
)

// helpTemplate keeps the tasks in their order. The library's own template would sort them by name.
const helpTemplate = `{{.Name}}: {{.Usage}}

Usage: carrel COMMAND [flags]

To begin, in a project's folder:
   carrel run make test    this folder, your tools and no network
   carrel init             a profile that adds what the project needs
{{$task := ""}}{{range .VisibleCommands}}{{if .Category}}{{if ne .Category $task}}{{$task = .Category}}
{{$task}}:
{{end}}   {{printf "%-10s" .Name}}  {{.Usage}}
{{end}}{{end}}
Each command takes --help. carrel --version prints the version.
`

// commandsByTask returns every command, in the order of the help.
func commandsByTask() []*cli.Command {
	return slices.Concat(
		task("Run a command", runCommand(), doctorCommand()),
		task("Write and check a profile, which lists what a command may have",
			initCommand(), learnCommand(), presetsCommand(), explainCommand(), checkCommand(), schemaCommand()),
		task("Keep one sandbox for many commands",
			startCommand(), execCommand(), cpCommand(), stopCommand()),
		task("Review the changes that run --draft has kept aside",
			draftsCommand(), diffCommand(), applyCommand(), discardCommand(),
			checkpointCommand(), rollbackCommand(), forkCommand()),
		task("Watch and steer running agents",
			psCommand(), topCommand(), denialsCommand(), grantCommand(), revokeCommand(), logCommand()),
		task("Work with other programs",
			serveCommand(), mcpCommand(), srtCommand(), importCommand(), completionCommand()),
	)
}

func task(title string, commands ...*cli.Command) []*cli.Command {
	for _, command := range commands {
		command.Category = title
	}
	return commands
}
