package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/filter"
	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/policy"
	"github.com/carrel-sandbox/carrel/internal/supervisor/limits"
	"github.com/carrel-sandbox/carrel/internal/textutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/draft"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/profiles"
)

// Describe returns, for people to read, the sandbox that Start would build. It
// changes nothing, and shows no password and no value that env.pass lets through.
func (c *Cmd) Describe() (string, error) {
	config := c.config()
	choices, p, err := config.resolveOnly()
	if err != nil {
		return "", err
	}
	if err := p.Inspection.Check(p.Hosts); err != nil {
		return "", err
	}
	b := likelyBackend(choices)
	if err := checkEnforceable(b, p); err != nil {
		return "", err
	}
	var loopback filter.Loopback
	if !b.Can.IsolateLoopback {
		loopback = p.Hosts.Loopback()
	}
	p = policyOn(b, p)
	spec := specFor(b, p, "RUN", loopback)
	lockNothing := func(string, draft.Store) error { return nil }
	if err := leaveStoresUnhidden(b, spec, lockNothing); err != nil {
		return "", err
	}
	git := sealGitFolders(b, p, spec)
	var instructions []string
	if b.Describe != nil {
		if instructions, err = b.Describe(spec); err != nil {
			return "", err
		}
	}
	var out strings.Builder
	fmt.Fprintf(&out, "name: %s\nbackend: %s\nworkdir: %s\n", p.Name, b.Title(), textutil.Quote(p.Workdir))
	if len(c.Args) > 0 {
		fmt.Fprintf(&out, "command: %s\n", textutil.QuoteAll(c.Args))
	}
	if p.Log != "" {
		fmt.Fprintf(&out, "log: %s\n", textutil.Quote(p.Log))
	}
	section(&out, "filesystem", describePlan(spec.Plan))
	section(&out, "network", strings.Split(cmp.Or(p.Hosts.String(), "none")+p.Inspection.String(), "\n"))
	section(&out, "limits", describeLimits(p.Limits))
	section(&out, "environment", describeEnvironment(siteFor(p, spec).env))
	section(&out, b.Name, instructions)
	section(&out, "not enforced", append(b.Losses(p.Plan), git.warnings...))
	section(&out, "warnings", p.Warnings())
	return out.String(), nil
}

// likelyBackend returns the backend that Start would use. Where there is a choice, only trying tells. The trial builds
// nothing of the profile's.
func likelyBackend(choices []*backend.Backend) *backend.Backend {
	if len(choices) == 1 {
		return choices[0]
	}
	for _, b := range choices {
		if probe(context.Background(), b, []string{"/bin/sh", "-c", ":"}) == nil {
			return b
		}
	}
	return choices[0]
}

func section(out *strings.Builder, title string, lines []string) {
	if len(lines) > 0 {
		fmt.Fprintf(out, "%s:\n", title)
	}
	for _, line := range lines {
		fmt.Fprintf(out, "  %s\n", textutil.Escape(line))
	}
}

func describePlan(plan *mount.Plan) []string {
	var lines []string
	add := func(what, path, note string) {
		lines = append(lines, fmt.Sprintf("%-9s %s%s", what, textutil.Quote(path), note))
	}
	for _, step := range plan.Steps {
		switch {
		case step.Op == mount.Folder:
		case plan.IsKeptHome(step):
			add("home", step.Path, " = "+textutil.Quote(plan.HomeSource))
		case step.Draft != "":
			add("draft", step.Path, " = "+textutil.Quote(step.Draft)+"  ("+step.Origin.String()+")")
		case step.Op == mount.Symlink:
			add(step.Op.String(), step.Path, " -> "+textutil.Quote(step.Text))
		case step.Origin == profiles.Origin{}:
			add(step.Op.String(), step.Path, "")
		default:
			add(step.Op.String(), step.Path, "  ("+step.Origin.String()+")")
		}
		for _, path := range slices.Backward(step.Pinned) {
			add("pin", path, "")
		}
	}
	for _, draft := range plan.Drafts {
		for _, path := range draft.Hidden {
			add("absent", draft.Folder+"/"+path, "")
		}
	}
	for _, guard := range plan.Guards {
		if guard.Absent {
			add("watch", guard.Path, "  ("+guard.Origin.String()+")")
		}
	}
	for _, socket := range plan.Sockets {
		add("socket", socket, "")
	}
	return lines
}

func describeLimits(set []limits.Limit) (lines []string) {
	for _, limit := range set {
		lines = append(lines, fmt.Sprintf("%-9s %s", limit.Key, limit.Setting.Value))
	}
	return lines
}

func describeEnvironment(env policy.Environment) []string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if env[name].Passed {
			lines = append(lines, name+" (the caller's)")
		} else {
			lines = append(lines, name+"="+env[name].Value)
		}
	}
	return lines
}
