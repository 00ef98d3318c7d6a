package mount

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/git"
	"github.com/carrel-sandbox/carrel/profiles"
)

var toolchainRule = Rule{
	Effect: Read, Presence: Optional, Origin: profiles.Origin{Key: "filesystem.toolchains"}, builtIn: true,
}

// packagedFolders hold thousands of programs, and all of them are the system's.
var packagedFolders = []string{"/usr/bin", "/usr/sbin", "/bin", "/sbin"}

// addToolchains grants each folder of programs, the programs that its links
// lead to, and the parts of their installations that they need.
func (r *resolver) addToolchains() {
	seen := map[string]bool{}
	for _, spelled := range r.request.Toolchains {
		if !path.IsAbs(spelled) {
			continue
		}
		programs := r.host.resolve(spelled)
		if slices.Contains(packagedFolders, programs.path) {
			r.grantTool(spelled)
			continue
		}
		held := r.programsIn(programs.path)
		// A project's own bin can be on PATH, and an earlier run may have made it a link to ~/.ssh.
		if !held.some {
			continue
		}
		if _, ok := r.grantTool(spelled); !ok {
			continue
		}
		r.grantInstallation(programs.path, seen)
		for _, link := range held.links {
			if program, ok := r.grantTool(link); ok {
				r.grantInstallation(parent(program.path), seen)
			}
		}
	}
	r.grantVersionFiles(seen)
}

// grantTool grants a path unless the agent had a say in where it leads, or it
// would open far more than a tool.
func (r *resolver) grantTool(spelled string) (resolution, bool) {
	if !path.IsAbs(spelled) {
		return resolution{}, false
	}
	found := r.host.resolve(spelled)
	if found.err != nil || r.agentWrites(found.path) || r.plantable(found.links) != nil ||
		r.tooWideForTool(found.path) {
		return found, false
	}
	return found, r.addGrant(match{rule: &toolchainRule, spelled: spelled, resolution: found}) == nil
}

// tooWideForTool is true of the home folder and of any folder above it or above
// a workspace, where other agents' workspaces are.
func (r *resolver) tooWideForTool(canonical string) bool {
	if n := r.nodes[canonical]; n != nil && n.private != 0 || fsutil.Within(r.home, canonical) {
		return true
	}
	for workspace := range r.writable {
		if fsutil.Within(workspace, canonical) {
			return true
		}
	}
	return false
}

// grantInstallation grants what a folder of programs needs beside it, unless that folder is in seen already.
func (r *resolver) grantInstallation(programs string, seen map[string]bool) {
	if seen[programs] {
		return
	}
	seen[programs] = true
	if prefix := r.homebrewOf(programs); prefix != "" && !seen[child(prefix, "Cellar")] {
		seen[child(prefix, "Cellar")] = true
		r.grantHomebrew(prefix)
	}
	for _, part := range r.installation(programs) {
		// An earlier run may have made .venv/share a link, so it must not lead out.
		if fsutil.Within(r.host.resolve(part).path, r.host.resolve(parent(part)).path) {
			r.grantTool(part)
		}
	}
	// A virtual environment, as uv and pipx make for each tool, has its interpreter elsewhere.
	python := child(programs, "python")
	if r.host.lstat(child(parent(programs), "pyvenv.cfg")).err == nil && r.host.resolve(python).executable {
		if interpreter, ok := r.grantTool(python); ok {
			r.grantInstallation(parent(interpreter.path), seen)
		}
	}
	if path.Base(programs) == "shims" {
		r.hideSettingsOfVersions(parent(programs))
	}
}

// hideSettingsOfVersions covers the token files inside a version manager's installations.
func (r *resolver) hideSettingsOfVersions(manager string) {
	rule := &Rule{Effect: DenyRead, Origin: toolchainRule.Origin, builtIn: true}
	for _, pattern := range []string{
		"versions/*/etc/npmrc", "versions/*/pip.conf", "installs/*/*/etc/npmrc", "installs/*/*/pip.conf",
	} {
		for _, file := range r.survey.glob(fsutil.EscapeGlob(manager) + "/" + pattern) {
			if found := r.host.resolve(file); found.kind == regular {
				r.deny(found.path, found.facts, DenyRead, rule)
			}
		}
	}
}

// grantVersionFiles grants the files above the working directory by which a shim
// picks its version. Without them, another version would run in silence.
func (r *resolver) grantVersionFiles(programFolders map[string]bool) {
	hasShims := false
	for programs := range programFolders {
		hasShims = hasShims || path.Base(programs) == "shims" || r.host.lstat(child(programs, "rustup")).err == nil
	}
	if !hasShims {
		return
	}
	workdir := r.host.resolve(r.request.Workdir).path
	above := slices.Collect(descent(parent(workdir)))
	for _, folder := range append(above, r.home) {
		for _, name := range []string{
			".python-version", ".ruby-version", ".node-version", ".tool-versions",
			"rust-toolchain", "rust-toolchain.toml", "mise.toml", ".mise.toml",
		} {
			r.grantVersionFile(child(folder, name))
		}
	}
	r.grantVersionFile(r.host.resolve(child(r.home, ".config/mise/config.toml")).path)
}

func (r *resolver) grantVersionFile(file string) {
	// Not through a link, which another agent could have aimed at a key.
	if r.host.lstat(file).kind != regular {
		return
	}
	if text := git.Text(file); strings.Contains(text, "[env") || strings.Contains(text, "token") {
		r.warnings = append(r.warnings, file+" is left out, as it may hold secrets, "+
			"so its tools' versions do not apply; add it to filesystem.read if that is safe")
		return
	}
	r.grantTool(file)
}

// installation lists what the programs in a folder need beside it. It names
// parts and never the whole, since credentials are kept there too
// (~/.cargo/credentials.toml, PREFIX/etc/npmrc).
func (r *resolver) installation(programs string) []string {
	prefix := parent(programs)
	has := func(name string) bool { return r.host.lstat(child(prefix, name)).err == nil }
	parts := func(folder string, names ...string) []string {
		for i, name := range names {
			names[i] = child(folder, name)
		}
		return names
	}
	switch name := path.Base(programs); {
	case fsutil.Within(r.home, prefix):
		return nil
	case name == "shims": // pyenv and its kin, asdf and mise
		return parts(prefix, "bin", "lib", "libexec", "versions", "version", "installs", "plugins", "pyenv.d")
	case has("conda-meta") && (name == "bin" || name == "condabin"):
		return parts(prefix, "bin", "include", "lib", "libexec", "share", "ssl",
			"x86_64-conda-linux-gnu", "aarch64-conda-linux-gnu")
	case name != "bin" && name != "sbin":
		return nil
	case prefix == child(r.home, ".local"):
		return parts(prefix, "lib") // share holds every application's data
	case strings.HasSuffix(parent(prefix), ".framework/Versions"): // Python on macOS
		return parts(prefix, "bin", "include", "lib", "share", "Resources", "Frameworks", "etc/openssl",
			strings.TrimSuffix(path.Base(parent(parent(prefix))), ".framework"))
	case has("bin/rustup"):
		rustupHome := cmp.Or(r.request.Getenv("RUSTUP_HOME"), child(r.home, ".rustup"))
		return parts(rustupHome, "settings.toml", "toolchains")
	case has("pkg/tool"):
		return parts(prefix, "bin", "api", "lib", "misc", "pkg", "src", "go.env", "VERSION")
	case has("bin/mvn"):
		return parts(prefix, "bin", "boot", "lib", "conf/logging") // conf/settings.xml holds passwords
	case has("bin/java"):
		return parts(prefix, "bin", "conf", "include", "jmods", "lib", "release")
	}
	return parts(prefix, "bin", "include", "lib", "lib64", "libexec", "share", "pyvenv.cfg")
}
