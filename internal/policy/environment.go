package policy

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/filter"
	"github.com/carrel-sandbox/carrel/internal/workspace/private"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/profiles"
)

// Environment is the command's variables, by name.
type Environment map[string]Variable

// Variable is one of the command's variables.
type Variable struct {
	Value string
	// Passed means that the profile let it through, so it may be a token.
	Passed bool
}

// List gives the variables in the form that exec takes.
func (e Environment) List() []string {
	list := make([]string, 0, len(e))
	for _, name := range slices.Sorted(maps.Keys(e)) {
		list = append(list, name+"="+e[name].Value)
	}
	return list
}

var crossing = []string{"USER", "LOGNAME", "SHELL", "TERM", "COLORTERM", "TZ", "LANG"}

// Site is where a backend puts what the variables point to.
type Site struct {
	Home, Temporary string
	// Own holds the files that carrel generates for itself.
	Own string
	// Proxy is the URL of the gateway.
	Proxy string
}

// UsualSite is that of a backend with namespaces.
func (p *Policy) UsualSite() Site {
	return Site{Home: p.Home, Temporary: p.temporary, Own: private.OwnFolder, Proxy: fmt.Sprintf("http://localhost:%d", filter.HTTPPort)}
}

// Environment returns the command's variables. carrel's own win over a pattern
// in env.pass, so "*" cannot bring in the password of the caller's proxy.
func (p *Policy) Environment(site Site) Environment {
	env, own := maps.Clone(p.passed), ownVariables(p.Name, site)
	own["HOME"], own["PATH"] = site.Home, p.Path
	maps.Copy(own, trustVariables(p.rootsInside(), site.Own))
	if p.HasGitSettings {
		own["GIT_CONFIG_SYSTEM"] = site.Own + gitSettingsName
	} else if site.Own != private.OwnFolder && !p.Files.Read("/etc/gitconfig").Allowed {
		own["GIT_CONFIG_NOSYSTEM"] = "1" // git stops where a closed file gives EACCES and not ENOENT
	}
	maps.Copy(own, p.set)
	for name, value := range own {
		env[name] = Variable{Value: value}
	}
	return env
}

func (r *resolver) resolveEnvironment(p *Policy) error {
	for _, pattern := range slices.Concat(r.profile.Env.Pass, r.profile.Env.Deny) {
		if _, err := path.Match(pattern.Value, ""); err != nil || strings.Contains(pattern.Value, "=") {
			return pattern.Origin.Errorf("this is not a variable's name or a pattern such as NODE_*; give values under env.set")
		}
	}
	for _, pass := range r.profile.Env.Pass {
		if _, taken := ownVariables("", Site{})[pass.Value]; taken {
			return pass.Origin.Errorf("carrel sets %s itself; remove it here, or give it a value under env.set", pass.Value)
		}
	}
	p.passed, p.set = Environment{}, map[string]string{}
	for _, entry := range r.caller.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		if matchesAny(r.profile.Env.Deny, name) {
			continue
		}
		if slices.Contains(crossing, name) || strings.HasPrefix(name, "LC_") {
			p.passed[name] = Variable{Value: value}
		} else if matchesAny(r.profile.Env.Pass, name) {
			p.passed[name] = Variable{Value: value, Passed: true}
		}
	}
	for _, set := range r.profile.Env.Set {
		if set.Name == "" || strings.ContainsAny(set.Name, "=\x00") || strings.Contains(set.Value, "\x00") {
			return set.Origin.Errorf("a variable needs a name without =, and cannot hold a NUL")
		}
		p.set[set.Name] = set.Value
	}
	r.hideSecrets(p)
	p.Path = cmp.Or(p.set["PATH"], strings.Join(p.visiblePath(), ":"))
	return nil
}

func matchesAny(patterns []profiles.Text, name string) bool {
	for _, pattern := range patterns {
		if matched, _ := path.Match(pattern.Value, name); matched {
			return true
		}
	}
	return false
}

func ownVariables(agent string, site Site) map[string]string {
	own := map[string]string{"TMPDIR": site.Temporary, "SANDBOX_RUNTIME": "1", "CARREL": agent}
	// ALL_PROXY is no SOCKS address, which would break httpx and gRPC. NO_PROXY
	// has no private ranges, which would hide allowed hosts.
	for name, value := range map[string]string{
		"HTTP_PROXY": site.Proxy, "HTTPS_PROXY": site.Proxy, "ALL_PROXY": site.Proxy, "NO_PROXY": "localhost,127.0.0.1,::1",
	} {
		own[name], own[strings.ToLower(name)] = value, value
	}
	return own
}

// visiblePath is the caller's PATH without the folders that do not exist inside.
func (p *Policy) visiblePath() []string {
	return slices.DeleteFunc(p.Caller.Path(), func(folder string) bool {
		if !filepath.IsAbs(folder) {
			return false
		}
		verdict := p.Files.Read(folder)
		// A folder is there too if only some programs in it are granted.
		return !verdict.Allowed && !slices.ContainsFunc(p.Plan.Steps, func(step mount.Step) bool {
			return !step.IsFolder && filepath.Dir(step.Path) == verdict.Path
		})
	})
}
