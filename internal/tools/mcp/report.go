package mcp

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/carrel-sandbox/carrel/internal/textutil"
	"github.com/carrel-sandbox/carrel/sandbox"
)

const maxDenials = 10

// report returns a command's output, its status and what it was refused. For a command that failed, it is an error.
func report(output string, result sandbox.Result) (string, error) {
	var text strings.Builder
	text.WriteString(output)
	if output != "" && !strings.HasSuffix(output, "\n") {
		text.WriteString("\n")
	}
	switch result.Reason {
	case sandbox.ReasonExit, sandbox.ReasonSignal:
		fmt.Fprintf(&text, "[Exit status %d.]", result.ExitCode)
	default:
		fmt.Fprintf(&text, "[Exit status %d. Killed by the sandbox: %s.]", result.ExitCode, result.Reason)
	}

	denials := result.Denials
	if result.ExitCode == 0 {
		// Programs look for many files that they can do without.
		denials = slices.DeleteFunc(denials, func(d sandbox.Denial) bool { return d.Kind == "read" })
	}
	for _, d := range denials[max(0, len(denials)-maxDenials):] {
		line := fmt.Sprintf("[The sandbox refused: %s %s (%s).", d.Kind, d.Target, d.Rule)
		if d.Mend != "" {
			line += " The user can allow it: " + d.Mend
		}
		text.WriteString("\n" + textutil.Escape(line) + "]")
	}
	if result.ExitCode != 0 {
		return "", errors.New(text.String())
	}
	return text.String(), nil
}

// excerpt keeps the start of an output and its end, where the error usually is.
type excerpt struct {
	mutex      sync.Mutex
	head, tail []byte
	omitted    int
}

func (e *excerpt) Write(data []byte) (int, error) {
	const half = maxText / 2
	e.mutex.Lock()
	defer e.mutex.Unlock()
	fits := min(len(data), half-len(e.head))
	e.head = append(e.head, data[:fits]...)
	e.tail = append(e.tail, data[fits:]...)
	if excess := len(e.tail) - half; excess > 0 {
		e.omitted += excess
		e.tail = e.tail[excess:]
	}
	return len(data), nil
}

func (e *excerpt) String() string {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if e.omitted == 0 {
		return string(e.head) + string(e.tail)
	}
	return fmt.Sprintf("%s\n[%d bytes are left out.]\n%s", e.head, e.omitted, e.tail)
}
