package policy

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/profiles"
)

const nameVariable = "${name}"

// Foresee is Resolve for an agent that may not have been set up yet. What its
// profile names by ${name} and the host lacks is taken for an empty folder, and
// returned. The policy is only for reports.
func Foresee(
	profile *profiles.Profile, who Caller, system mount.System, survey *mount.Survey,
) (p *Policy, missing []string, err error) {
	r, err := newResolver(profile, who, system)
	if err != nil {
		return nil, nil, err
	}
	r.survey = survey
	if strings.Contains(profile.Workdir.Value, nameVariable) {
		r.foreseeIfMissing(r.workdir)
	}
	for _, entry := range pathsOf(profile) {
		before, after, named := strings.Cut(entry.Path, nameVariable)
		if !named || entry.Optional {
			continue
		}
		// resolve reports a path that does not expand.
		folder, err := r.path(profiles.Text{Value: before + nameVariable + after[:globStart(after)]})
		if err == nil {
			r.foreseeIfMissing(folder)
		}
	}
	p, err = r.resolve()
	return p, r.foreseen, err
}

func (r *resolver) foreseeIfMissing(path string) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) && !r.isForeseen(path) {
		r.foreseen = append(r.foreseen, path)
	}
}

// globStart returns where the first component with a wildcard starts, or else the end.
func globStart(path string) int {
	masked := strings.ReplaceAll(path, "${", "$$") // the brace of a variable is no wildcard
	if wildcard := strings.IndexAny(masked, "*?[{"); wildcard >= 0 {
		return max(0, strings.LastIndexByte(path[:wildcard], '/'))
	}
	return len(path)
}

func pathsOf(profile *profiles.Profile) []profiles.Path {
	f := profile.Filesystem
	return slices.Concat(f.Read, f.Write, f.Overlay, f.Draft, f.DenyRead, f.DenyWrite)
}

// IsTemplate reports whether a profile has paths of its own for each name.
func IsTemplate(profile *profiles.Profile) bool {
	usesName := func(p profiles.Path) bool { return strings.Contains(p.Path, nameVariable) }
	return strings.Contains(profile.Workdir.Value+profile.Home.Value, nameVariable) ||
		slices.ContainsFunc(pathsOf(profile), usesName)
}

func (r *resolver) isForeseen(path string) bool {
	return slices.ContainsFunc(r.foreseen, func(folder string) bool {
		return fsutil.Within(path, strings.TrimSuffix(folder, "/"))
	})
}

// foresee supplies what the rules require in the folders that are yet to be made.
func (r *resolver) foresee(request mount.Request) mount.Request {
	request.Foreseen = slices.Clone(r.foreseen)
	request.Survey = r.survey
	for i, rule := range request.Rules {
		switch {
		case rule.Presence != mount.Required || !r.isForeseen(rule.Path):
		case rule.Glob != "":
			request.Rules[i].Presence = mount.Optional
		default:
			request.Foreseen = append(request.Foreseen, rule.Path)
		}
	}
	return request
}
