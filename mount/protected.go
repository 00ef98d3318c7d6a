package mount

import (
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/textutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/git"
	"github.com/carrel-sandbox/carrel/profiles"
)

// protectedNames are those that the host would later execute or obey. This is a
// safety net: a Makefile is just as dangerous, and cannot be on the list.
var protectedNames = []string{
	".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".profile", ".zshrc", ".zshenv", ".zprofile", ".zlogin",
	".envrc", ".gitconfig", ".ripgreprc", ".mcp.json", ".vscode", ".idea", ".zed", ".cursor", ".codex", ".gemini",
	".claude/settings.json", ".claude/settings.local.json", ".claude/commands", ".claude/agents", ".claude/hooks", ".claude/skills",
}

const gitWorktrees = ".git/worktrees"

// maxGitFolders bounds the search for submodules.
const maxGitFolders = 2000

// Protected is a path that the command should not make or change.
type Protected struct {
	Path string
	// Grant is the write grant that holds it.
	Grant string
	// Name is what filesystem.unprotect calls it. It is empty for an optional denial.
	Name string
	// Absent ones cannot be made read-only, so the caller must watch for them.
	Absent bool
	Origin profiles.Origin
}

// Protected returns the protected paths in the write grants.
func (p *Policy) Protected() []Protected { return p.protected }

// protector finds the protected paths of one write grant.
type protector struct {
	*resolver
	grant   string
	lifted  []string
	visited int
	// seen holds the spellings that a search has protected.
	seen map[string]bool
	// firm keeps a name protected against a grant of its path, or of one beneath it.
	firm bool
}

func (r *resolver) addProtected(request Request) error {
	known := append([]string{git.PointerName, git.HooksName, git.ConfigName, git.CommonDirName, gitWorktrees, gitModules}, protectedNames...)
	var lifted []string
	for _, setting := range request.Unprotect {
		name := path.Clean(setting.Value)
		if lifted = append(lifted, name); slices.ContainsFunc(known, func(k string) bool { return fsutil.Within(k, name) }) {
			continue
		}
		if nearest, ok := textutil.Nearest(name, known); ok {
			return setting.Origin.Errorf("%q is not a protected name; did you mean %q?", name, nearest)
		}
		return setting.Origin.Errorf("%q is not a protected name; those are %s", name, strings.Join(known, ", "))
	}
	seen := map[string]bool{}
	if request.ProtectDepth > 0 {
		if err := (protector{resolver: r, lifted: lifted, seen: seen}).searchFrom(request.Workdir, request.ProtectDepth); err != nil {
			return err
		}
	}
	for _, grant := range slices.SortedFunc(maps.Keys(r.writable), treeOrder) {
		if n := r.nodes[grant]; n == nil || n.write == nil || n.kind != folder {
			continue
		}
		p := protector{resolver: r, grant: grant, lifted: lifted, seen: seen}
		for _, name := range protectedNames {
			p.protect(child(grant, name), name)
		}
		p.protectRepository(grant)
	}
	return nil
}

func (p *protector) protect(spelled, name string) {
	if p.seen[spelled] {
		return
	} else if p.firm {
		p.seen[spelled] = true
	}
	found, firm := p.host.resolve(spelled), p.firm && strings.HasSuffix(spelled, "/"+name)
	// A grant of the very path lifts the rule too. Only a link that the agent can change matters otherwise.
	if slices.ContainsFunc(p.lifted, func(l string) bool { return fsutil.Within(name, l) }) ||
		p.writable[spelled] && !firm || !p.accessAt(found.path).write && p.plantable(found.links) == nil {
		return
	}
	rule := &Rule{Effect: DenyWrite, Path: spelled, Presence: Optional, Final: firm, Origin: profiles.Origin{Key: "protected name " + name}, protects: name}
	entry := Protected{Path: found.path, Grant: p.grant, Name: name, Origin: rule.Origin}
	if entry.Absent = found.err != nil && found.barrier == "" && found.dangling == ""; !entry.Absent {
		_ = p.addDenial(match{rule: rule, spelled: spelled, resolution: found}) // a path that cannot be looked up counts as absent
	}
	if fsutil.Within(entry.Path, p.grant) {
		p.protected = append(p.protected, entry)
	}
}

func (p *protector) isGitFolder(path string) bool {
	return p.host.lstat(child(path, "HEAD")).kind == regular && p.host.lstat(child(path, "objects")).kind == folder
}

func (p *protector) protectRepository(top string) {
	if p.isGitFolder(top) {
		p.protectGitFolder(top, "")
	}
	switch dotGit := child(top, ".git"); p.host.lstat(dotGit).kind {
	case absent:
		p.protect(dotGit, git.PointerName)
		fallthrough
	case folder:
		p.protectGitFolder(dotGit, top)
	default:
		p.protect(dotGit, git.PointerName)
		// The folder that it names is in another grant, or in none. If in this one, the host's git obeys it.
		if target := p.host.resolve(from(top, strings.TrimPrefix(git.Text(dotGit), "gitdir: "))).path; target != p.grant && target != top && fsutil.Within(target, p.grant) {
			p.protectGitFolder(target, top)
		} else if target := p.host.resolve(dotGit); target.kind == folder {
			p.protectGitFolder(target.path, top)
		}
	}
}

// from resolves a path in one of git's files.
func from(folder, path string) string {
	if strings.HasPrefix(path, "/") {
		return path
	}
	return child(folder, path)
}

func (p *protector) protectGitFolder(gitDir, worktree string) {
	p.protect(gitDir+"/hooks", git.HooksName)
	p.protect(gitDir+"/config", git.ConfigName)
	p.protect(gitDir+"/config.worktree", git.ConfigName)
	p.protect(gitDir+"/commondir", git.CommonDirName)
	if p.host.lstat(gitDir).kind != folder {
		return
	}
	settings := git.Settings(git.Text(gitDir + "/config"))
	for _, s := range settings {
		if s.Key == "core.worktree" {
			worktree = from(gitDir, s.Value)
			p.protect(worktree+"/.gitDir", git.PointerName)
		}
	}
	for _, s := range settings {
		switch s.Key {
		case "core.hookspath":
			for _, tree := range p.worktreesOr(worktree) {
				p.protect(from(tree, s.Value), git.HooksName)
			}
		case "include.path", "includeif.path":
			p.protect(from(gitDir, s.Value), git.ConfigName)
		}
	}
	p.eachFolder(gitDir+"/worktrees", p.protectWorktree)
	p.eachFolder(gitDir+"/modules", p.protectModules)
}

// worktreesOr stands in for a common git folder's worktrees with every write grant.
func (p *protector) worktreesOr(worktree string) []string {
	if worktree != "" {
		return []string{worktree}
	}
	return slices.Collect(maps.Keys(p.writable))
}

// protectWorktree leaves an entry writable only to the agent that has its worktree.
func (p *protector) protectWorktree(entry string) {
	pointer := p.host.resolve(from(entry, git.Text(entry+"/gitdir"))).path
	if fsutil.Within(pointer, entry) || !p.agentWrites(parent(pointer)) {
		p.protect(entry, gitWorktrees)
		return
	}
	p.protect(pointer, git.PointerName)
	p.protect(entry+"/gitdir", gitWorktrees)
	p.protect(entry+"/commondir", git.CommonDirName)
	p.protect(entry+"/config.worktree", git.ConfigName)
	p.eachFolder(entry+"/modules", p.protectModules)
}

// protectModules goes down, since a submodule's name may hold slashes.
func (p *protector) protectModules(path string) {
	if p.isGitFolder(path) {
		p.protectGitFolder(path, "")
	} else {
		p.eachFolder(path, p.protectModules)
	}
}

func (p *protector) eachFolder(path string, visit func(path string)) {
	if p.host.lstat(path).kind != folder {
		return
	}
	entries, _ := os.ReadDir(path) // git cannot use what cannot be listed
	for _, entry := range entries {
		if p.visited++; p.visited == maxGitFolders {
			p.warnings = append(p.warnings, p.grant+" has more than 2000 submodules and worktrees, and the rest are not protected")
		}
		if entry.IsDir() && p.visited < maxGitFolders {
			visit(child(path, entry.Name()))
		}
	}
}
