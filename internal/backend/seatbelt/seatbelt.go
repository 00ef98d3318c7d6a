// Package seatbelt is the macOS backend: a profile from package sbpl, run by
// sandbox-exec. It has not been run on macOS. Its process handling is portable,
// and is tested on Linux around a fake sandbox-exec.
package seatbelt

import (
	"runtime"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/backend/seatbelt/sbpl"
	"github.com/carrel-sandbox/carrel/internal/textutil"
	"github.com/carrel-sandbox/carrel/mount"
)

// sandboxExec is never looked up on PATH, where an agent could put its own.
const sandboxExec = "/usr/bin/sandbox-exec"

// Backend is the seatbelt backend.
var Backend = &backend.Backend{
	Name: "seatbelt", New: launcher(), Describe: describe, Losses: losses,
	// On macOS, opening /dev/fd/N only duplicates the descriptor.
	Can: backend.Capabilities{ProtectNames: true, LimitReopening: func(*mount.Plan) bool { return true }},
}

func launcher() func(*backend.Spec) (backend.Sandbox, error) {
	if runtime.GOOS != "darwin" {
		return nil
	}
	return func(spec *backend.Spec) (backend.Sandbox, error) { return newSandbox(spec, sandboxExec), nil }
}

func losses(*mount.Plan) []string {
	return []string{
		"loopback is shared with the host and with other agents",
		"clients must use the proxy",
		"trustd fetches the URLs that a certificate names, which can carry data past the gateway",
		"whether a path exists shows, and so do the names of other processes",
		"POSIX shared memory and semaphores are shared with the host",
		"a process that leaves the command's process group outlives a timeout and the run, still confined",
		"the commands of one sandbox cannot signal each other",
	}
}

func generate(spec *backend.Spec, terminal string) (sbpl.Profile, error) {
	plan := *spec.Plan
	if i := slices.IndexFunc(plan.Steps, func(s mount.Step) bool { return s.Op == mount.BindDevice }); i >= 0 {
		return sbpl.Profile{}, plan.Steps[i].Origin.Errorf("the seatbelt backend cannot grant a device; remove it")
	}
	// With no mounts, a persistent home is one more write grant, under its own name.
	if plan.HomeSource != "" {
		plan.Steps = append(slices.Clone(plan.Steps), mount.Step{Op: mount.BindWrite, Path: plan.HomeSource, IsFolder: true})
	}
	return sbpl.Generate(sbpl.Request{
		Plan: &plan, Scratch: string(spec.Scratch), Readable: []string{spec.Scratch.Own()},
		Terminal: terminal, Tag: spec.Run,
		ProxyPorts: spec.Loopback.Gateway,
		LocalPorts: slices.Concat(spec.Loopback.Allowed, spec.Loopback.Served),
		ServePorts: spec.Loopback.Served,
	})
}

func describe(spec *backend.Spec) ([]string, error) {
	profile, err := generate(spec, "")
	if err != nil {
		return nil, err
	}
	lines := strings.Split(strings.TrimSpace(profile.Text), "\n")
	for _, parameter := range profile.Parameters {
		lines = append(lines, "; -D "+textutil.Quote(parameter.Name+"="+parameter.Value))
	}
	return lines, nil
}
