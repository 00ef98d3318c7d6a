package policy

import (
	"fmt"
	"slices"

	"github.com/carrel-sandbox/carrel/internal/policy/gitconfig"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/profiles"
)

func (r *resolver) resolveGit() error {
	p := &r.policy
	// carrel's own GIT_CONFIG_SYSTEM replaces one that is inherited.
	env := p.variables.With(map[string]string{"GIT_CONFIG_SYSTEM": ""})
	result, err := gitconfig.Generate(gitconfig.Request{
		Profile: r.profile.Git,
		Config:  r.profile.GitConfig,
		Caller:  r.caller,
		Home:    p.Home,
		Workdir: p.Workdir,
		Files:   p.Files,
		Hidden:  r.hiddenPaths(),
		Getenv:  func(name string) string { return env[name].Value },
	})
	r.gitFiles = result.Files
	p.HasGitSettings = len(result.Files) > 0
	p.warnings = slices.Concat(result.Warnings, overwrittenGitVariables(r.profile.Env.Set))
	return err
}

// hiddenPaths makes a trial plan, but only for a profile that needs one.
func (r *resolver) hiddenPaths() []string {
	if !r.profile.Git.Settings.On || len(r.profile.Filesystem.DenyRead)+len(r.policy.SecretFiles) == 0 {
		return nil
	}
	var paths []string
	for _, guard := range r.policy.Files.Plan().Guards {
		if guard.Op == mount.Hide {
			paths = append(paths, guard.Path)
		}
	}
	return paths
}

// overwrittenGitVariables warns where two profiles each give git its settings by numbered variables. The later
// profile's variables replace the earlier one's.
func overwrittenGitVariables(set []profiles.Pair) []string {
	var warnings []string
	earlier := map[string]profiles.Pair{}
	for _, pair := range set {
		first, seen := earlier[pair.Name]
		if seen && pair.Name == "GIT_CONFIG_KEY_0" && first.Value != pair.Value {
			warnings = append(warnings, fmt.Sprintf("%s: this replaces the git setting of %s; write both under "+
				"git.config, which merges", pair.Origin, first.Origin))
		}
		earlier[pair.Name] = pair
	}
	return warnings
}
