// Package bwrap is the backend for hosts that let only bubblewrap make namespaces.
//
// bubblewrap mounts the plan and executes carrel as pid 1, which from then on is
// the same init as under the native backend. bubblewrap mounts by path, so every
// mount is checked against its source's descriptor before the command starts.
package bwrap

import (
	"bytes"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"syscall"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/backend/namespaces"
	"github.com/carrel-sandbox/carrel/internal/textutil"
	"github.com/carrel-sandbox/carrel/mount"
)

// Backend is the bwrap backend.
var Backend = &backend.Backend{Name: "bwrap", Can: namespaces.Can, New: newSandbox, Describe: describe, Losses: losses}

// installed is a bubblewrap and what it can do.
type installed struct {
	path string
	// bindsDescriptors is true of 0.6.3 and from 0.10, so the version does not tell.
	bindsDescriptors bool
}

func findFor(spec *backend.Spec) (installed, error) {
	path := spec.Paths.TrustedProgram("bwrap", append(slices.Clip(spec.CallersPath), "/usr/bin"))
	if path == "" {
		return installed{}, backend.Unavailable{
			Cause:  errors.New("bwrap is not on PATH, or only where the command can write"),
			Remedy: "install the package bubblewrap, outside the write grants",
		}
	}
	help, err := exec.Command(path, "--help").Output()
	if errors.Is(err, syscall.EMFILE) {
		return installed{}, err
	}
	if err != nil || !bytes.Contains(help, []byte("--perms")) {
		return installed{}, backend.Unavailable{
			Cause:  fmt.Errorf("%s is too old or does not run", path),
			Remedy: "install bubblewrap 0.5 or newer",
		}
	}
	return installed{path, bytes.Contains(help, []byte("--ro-bind-fd"))}, nil
}

func describe(spec *backend.Spec) ([]string, error) {
	found, _ := findFor(spec) // with none, the form that every version takes is shown
	arranged := arrange(spec.Plan, found, 3)
	lines := arranged.lines()
	if arranged.large {
		return append(lines, "# carrel then replaces that root with the plan's mounts"), nil
	}
	for _, step := range spec.Plan.Steps {
		if step.Op == mount.BindOverlay {
			lines = append(lines, "# carrel then mounts a private layer over "+textutil.Quote(step.Path))
		}
	}
	return lines, nil
}

func losses(plan *mount.Plan) []string {
	return append(namespaces.Losses(plan), "with bubblewrap before 0.12, a neighbour that swaps links during the start "+
		"can have an empty file or folder made on the host")
}
