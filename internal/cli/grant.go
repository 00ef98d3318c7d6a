package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/urfave/cli/v2"

	"github.com/carrel-sandbox/carrel/internal/policy/footprint"
	"github.com/carrel-sandbox/carrel/internal/supervisor/control"
	"github.com/carrel-sandbox/carrel/internal/tools/check"
	"github.com/carrel-sandbox/carrel/internal/tools/check/roster"
	"github.com/carrel-sandbox/carrel/internal/tools/save"
)

// grantRequest is what `carrel grant`, or a key in `carrel top`, asks for.
type grantRequest struct {
	allow, read, write, publish repeated
	save                        bool
}

// grantOutcome is what the operator should hear of a grant, even one that failed halfway.
type grantOutcome struct {
	// published are the host's ports, in the order of the request.
	published []uint16
	notes     []string
}

func grantCommand() *cli.Command {
	var g grantRequest
	return &cli.Command{
		Name:      "grant",
		Usage:     "give a running agent one more host, path or published port",
		ArgsUsage: "NAME",
		Action:    g.command,
		Flags: []cli.Flag{
			&cli.GenericFlag{Name: "allow", Value: &g.allow, Usage: "allow `HOST[:PORT]` (repeatable)"},
			&cli.GenericFlag{Name: "read", Value: &g.read, Usage: "grant reading `PATH` (repeatable)"},
			&cli.GenericFlag{Name: "write", Value: &g.write, Usage: "grant writing `PATH` (repeatable)"},
			&cli.GenericFlag{
				Name: "publish", Value: &g.publish,
				Usage: "serve `[HOST_PORT:]PORT` on the host's loopback; host port 0 picks one (repeatable)",
			},
			boolFlag("save", "also add it to the agent's profile"),
		},
	}
}

func (g *grantRequest) command(c *cli.Context) error {
	names, err := operands(c)
	if err != nil || len(names) != 1 || len(g.allow)+len(g.read)+len(g.write)+len(g.publish) == 0 {
		const usage = "write `carrel grant NAME --allow HOST|--read PATH|--write PATH|--publish [HOST_PORT:]PORT`"
		return cmp.Or(err, errors.New(usage))
	}
	g.save = c.Bool("save")
	if err := cmp.Or(makeAbsolute(g.read), makeAbsolute(g.write)); err != nil {
		return err
	}
	run, err := control.Locate(names[0])
	if err != nil {
		return err
	}
	outcome, err := g.apply(c.Context, run)
	for _, port := range outcome.published {
		fmt.Printf("127.0.0.1:%d\n", port)
	}
	for _, note := range outcome.notes {
		say(note)
	}
	return err
}

// makeAbsolute starts paths at this command's working directory, which the agent's supervisor does not know.
func makeAbsolute(paths []string) error {
	for i, path := range paths {
		if rest, ok := strings.CutPrefix(path+"/", "~/"); ok && os.Getenv("HOME") != "" {
			path = strings.TrimSuffix(os.Getenv("HOME")+"/"+rest, "/")
		} else if path != "" && !filepath.IsAbs(path) {
			here, err := syscall.Getwd()
			if err != nil {
				return err
			}
			path = here + "/" + path
		}
		// The request is JSON, which would replace other bytes and so grant another path.
		if !utf8.ValidString(path) {
			return fmt.Errorf("%q is not UTF-8; grant a folder above it", path)
		}
		paths[i] = path
	}
	return nil
}

// apply grants, and then saves. What cannot be saved is not granted either.
func (g *grantRequest) apply(ctx context.Context, run control.Address) (outcome grantOutcome, err error) {
	var profile *save.File
	if g.save {
		profile, err = g.openProfile(ctx, run)
		if err != nil {
			return outcome, fmt.Errorf("nothing was granted, since it cannot be saved: %w", err)
		}
		defer profile.Close()
	}
	before, err := roster.FootprintOf(ctx, run)
	if err != nil {
		return outcome, err
	}
	outcome.published, err = g.send(ctx, run)
	if err == nil && g.save {
		err = profile.Add(g.entries(outcome.published)...)
		if err == nil {
			outcome.notes = append(outcome.notes, "saved to "+profile.Name())
		}
	}
	outcome.notes = append(newReaches(ctx, run, before), outcome.notes...)
	return outcome, err
}

func (g *grantRequest) send(ctx context.Context, run control.Address) (published []uint16, err error) {
	if err := run.Grant(ctx, control.Grant{Allow: g.allow, Read: g.read, Write: g.write}); err != nil {
		return nil, err
	}
	for _, ports := range g.publish {
		port, err := run.Publish(ctx, ports)
		if err != nil {
			return published, err
		}
		published = append(published, port)
	}
	return published, nil
}

func (g *grantRequest) openProfile(ctx context.Context, run control.Address) (*save.File, error) {
	for _, path := range slices.Concat(g.read, g.write) {
		// A grant takes its path as it is, and a profile would not.
		if strings.ContainsAny(path, `*?[]{}\`) {
			return nil, fmt.Errorf("a profile would read %s as a glob or a variable; add it by hand", path)
		}
	}
	path, err := run.ProfileFile(ctx)
	if err != nil {
		return nil, err
	}
	profile, err := save.Open(path)
	if err != nil {
		return nil, err
	}
	if err := profile.Check(g.entries(make([]uint16, len(g.publish)))...); err != nil {
		profile.Close()
		return nil, err
	}
	return profile, nil
}

// entries spells the grant as a profile does. published has the host's port for each entry of g.publish.
func (g *grantRequest) entries(published []uint16) (all []save.Entry) {
	add := func(section, key, value string) {
		all = append(all, save.Entry{Section: section, Key: key, Value: value})
	}
	for _, host := range g.allow {
		add("network", "allow", host)
	}
	for _, path := range g.read {
		add("filesystem", "read", tidy(path))
	}
	for _, path := range g.write {
		add("filesystem", "write", tidy(path))
	}
	for i, ports := range g.publish {
		inside := ports[strings.LastIndex(ports, ":")+1:]
		add("network", "publish", fmt.Sprintf("%d:%s", published[i], inside))
	}
	return all
}

// tidy cleans a path, unless that would make it name something else, as a .. after a symlink can.
func tidy(path string) string {
	written, _ := filepath.EvalSymlinks(path)
	cleaned, err := filepath.EvalSymlinks(filepath.Clean(path))
	if err != nil || cleaned != written {
		return path
	}
	return filepath.Clean(path)
}

// newReaches warns of each new way in which a run and another agent can reach each other.
// before is the run's footprint before the grant.
func newReaches(ctx context.Context, run control.Address, before footprint.Footprint) (warnings []string) {
	after, err := roster.FootprintOf(ctx, run)
	// Most hosts change nothing that another agent has, and then no other needs to be asked.
	if err != nil || reflect.DeepEqual(before, after) {
		return nil
	}
	var running roster.Roster
	if err := running.AddRunning(ctx); err != nil {
		return []string{"warning: the other agents could not be checked: " + err.Error()}
	}
	others := slices.DeleteFunc(running.Agents, func(f footprint.Footprint) bool { return f.Run == run.Run })
	for _, sentence := range check.NewReaches(before, after, others) {
		warnings = append(warnings, "warning: now "+sentence)
	}
	for _, unknown := range running.Invalid {
		warnings = append(warnings, "warning: not checked against "+unknown.Name+": "+unknown.Error)
	}
	if more := len(warnings) - maxWarnings; more > 0 {
		warnings = append(warnings[:maxWarnings], fmt.Sprintf("%d more; `carrel check --running` lists them", more))
	}
	return warnings
}
