package policy

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/filter"
	"github.com/carrel-sandbox/carrel/internal/policy/environ"
	"github.com/carrel-sandbox/carrel/internal/policy/trust"
	"github.com/carrel-sandbox/carrel/internal/workspace/private"
	"github.com/carrel-sandbox/carrel/mount"
)

// Environment is the command's variables, by name.
type Environment = environ.Environment

// Site is where a backend puts the things that the command's variables point to.
type Site struct {
	Home, Temporary string
	// Own is the folder of the files that carrel generates.
	Own string
	// Proxy is the URL of the gateway.
	Proxy string
}

// UsualSite is that of a backend with namespaces.
func (p *Policy) UsualSite() Site {
	proxy := fmt.Sprintf("http://localhost:%d", filter.HTTPPort)
	return Site{Home: p.Home, Temporary: p.temporary, Own: private.OwnFolder, Proxy: proxy}
}

// Environment returns the command's variables.
func (p *Policy) Environment(site Site) Environment {
	own := environ.Own(p.Name, site.Temporary, site.Proxy)
	own["HOME"] = site.Home
	own["PATH"] = p.pathAt(site.Home)
	if len(p.Roots) > 0 || p.Inspection != nil {
		maps.Copy(own, trust.Variables(site.Own))
	}
	isRelocated := site.Own != private.OwnFolder
	if p.HasGitSettings {
		own["GIT_CONFIG_SYSTEM"] = site.Own + private.GitConfig
	} else if isRelocated && !p.Files.Read("/etc/gitconfig").Allowed {
		// Without mounts the file gives EACCES and not ENOENT, and git stops at that.
		own["GIT_CONFIG_NOSYSTEM"] = "1"
	}
	if p.system == mount.MacOS {
		// Apple's tools ignore TMPDIR, and keep these caches where the host's tools would trust what an agent wrote.
		own["xcrun_db"] = site.Temporary + "/xcrun_db"
		own["CLANG_MODULE_CACHE_PATH"] = site.Temporary + "/clang-modules"
	}
	if isRelocated {
		maps.Copy(own, relocations(site))
	}
	env := p.variables.With(own)
	p.addHints(env)
	if isRelocated {
		p.relocateJava(env, site)
	}
	return env
}

// visiblePath is a PATH without the folders that do not exist inside.
func visiblePath(folders []string, files *mount.Policy, plan *mount.Plan) string {
	var visible []string
	for _, folder := range folders {
		if !filepath.IsAbs(folder) || existsInside(folder, files, plan) {
			visible = append(visible, folder)
		}
	}
	return strings.Join(visible, ":")
}

// existsInside is true of a granted folder, and of one in which only some files are granted.
func existsInside(folder string, files *mount.Policy, plan *mount.Plan) bool {
	verdict := files.Read(folder)
	return verdict.Allowed || slices.ContainsFunc(plan.Steps, func(step mount.Step) bool {
		return !step.IsFolder && filepath.Dir(step.Path) == verdict.Path
	})
}
