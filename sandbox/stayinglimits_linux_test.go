package sandbox_test

import (
	"testing"

	"github.com/carrel-sandbox/carrel/profiles"
	"github.com/carrel-sandbox/carrel/sandbox"
)

// hog needs memory without end, since tail keeps a whole line.
const hog = "cat /dev/zero | tail -n 1"

func TestASandboxThatStaysOutlivesItsOwnLimits(t *testing.T) {
	p := profile(t)
	p.Limits = profiles.Limits{Memory: profiles.Text{Value: "32MiB"}, Processes: profiles.Text{Value: "50"}}
	box, err := sandbox.Start(t.Context(), sandbox.Config{Profile: p})
	check(t, err)
	run := func(script string, terminal *sandbox.WindowSize, status int, reason sandbox.Reason) {
		t.Helper()
		process := box.Command("sh", "-c", script)
		process.Terminal = terminal
		result, err := process.Run(t.Context())
		if err != nil || result.ExitCode != status || result.Reason != reason {
			t.Fatalf("%s gave %+v and %v", script, result, err)
		}
	}
	run("sleep 600 & echo $! >/tmp/bystander", nil, 0, sandbox.ReasonExit)
	for _, terminal := range []*sandbox.WindowSize{nil, {Rows: 24, Columns: 80}, nil} {
		run(hog+"; sleep 600", terminal, 137, sandbox.ReasonMemory)
		run("kill -0 $(cat /tmp/bystander)", nil, 0, sandbox.ReasonExit)
	}
	result, err := box.Stop(0)
	if err != nil || result.Reason != sandbox.ReasonStop {
		t.Errorf("the sandbox ended with %+v and %v", result, err)
	}
}
