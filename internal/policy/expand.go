package policy

import (
	"strings"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/profiles"
)

// expander turns settings as they were written into absolute paths. It cleans none, because "link/.." is not ".".
type expander struct {
	caller Caller
	// name is the value of ${name}.
	name string
	// workdir is absolute, but not canonical.
	workdir string
}

func newExpander(profile *profiles.Profile, who Caller) expander {
	return expander{caller: who, name: profile.NameInPaths()}
}

func (e expander) lookUp(variable string) string {
	if variable == "name" {
		return e.name
	}
	return e.caller.Getenv(variable)
}

// location expands a setting that starts at its profile's folder, or else at the caller's working directory.
func (e expander) location(setting profiles.Text) (string, error) {
	path, err := setting.Expand(e.lookUp)
	if err != nil {
		return "", err
	}
	if setting.Origin.Folder == "" {
		return e.caller.Abs(path)
	}
	return fsutil.Join(setting.Origin.Folder, path), nil
}

// path expands a setting that starts at the sandbox's working directory.
func (e expander) path(setting profiles.Text) (string, error) {
	path, err := setting.Expand(e.lookUp)
	return fsutil.Join(e.workdir, path), err
}

// rule expands an entry of a list of paths.
func (e expander) rule(effect mount.Effect, entry profiles.Path) (mount.Rule, error) {
	rule := mount.Rule{
		Effect: effect, Shared: entry.Shared, Final: entry.Final, Yields: entry.Yields, Origin: entry.Origin,
	}
	if entry.Optional {
		rule.Presence = mount.Optional
	}
	if err := checkPrecedence(rule); err != nil {
		return rule, err
	}
	written := profiles.Text{Value: entry.Path, Origin: entry.Origin}
	var err error
	rule.Path, err = e.path(written)
	rule.Glob = e.glob(written)
	return rule, err
}

// glob returns the absolute pattern that a setting stands for, or "" if it has no wildcard. Only what was written can
// be a wildcard: a variable's value and the working directory stand for themselves. path reports any error.
func (e expander) glob(setting profiles.Text) string {
	withoutValues, _ := setting.Expand(func(string) string { return "x" })
	if !strings.ContainsAny(withoutValues, "*?[{") {
		return ""
	}
	pattern, _ := setting.Expand(func(variable string) string { return fsutil.EscapeGlob(e.lookUp(variable)) })
	return fsutil.Join(fsutil.EscapeGlob(e.workdir), pattern)
}
