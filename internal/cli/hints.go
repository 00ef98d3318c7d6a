package cli

import (
	"fmt"
	"strings"

	"github.com/carrel-sandbox/carrel/sandbox"
)

// report says what the user could not see from the command's own output.
func report(result sandbox.Result) {
	var lines []string
	if len(result.Discarded) > 0 {
		lines = append(lines, lostWithHome(some(result.Discarded)))
	}
	if result.ExitCode != 0 {
		lines = append(lines, hints(result.Denials)...)
	}
	for _, line := range lines {
		say(line)
	}
}

func lostWithHome(files string) string {
	return "lost with the throw-away home: " + files + "; write to a granted folder instead"
}

const maxHints = 5

func hints(denials []sandbox.Denial) []string {
	var lines []string
	// The last are nearest to the failure.
	for _, d := range denials[max(0, len(denials)-maxHints):] {
		line := fmt.Sprintf("blocked %s %s (%s)", d.Kind, d.Target, d.Rule)
		if d.Mend != "" {
			line += "; to allow it, " + d.Mend
		}
		lines = append(lines, line)
	}
	if len(denials) > maxHints {
		lines = append(lines, "more was blocked; see it all with --log FILE and `carrel log FILE --denied`")
	}
	return lines
}

func some(names []string) string {
	if len(names) > maxHints {
		return strings.Join(names[:maxHints], ", ") + " and more"
	}
	return strings.Join(names, ", ")
}
