package mount

import (
	"maps"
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
	".claude/settings.json", ".claude/settings.local.json",
	".claude/commands", ".claude/agents", ".claude/hooks", ".claude/skills",
	// Not all of .opencode, since opencode stops if it cannot make its .gitignore there. It reads both spellings.
	"opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc",
	".opencode/plugin", ".opencode/plugins", ".opencode/tool", ".opencode/tools",
	".opencode/command", ".opencode/commands", ".opencode/agent", ".opencode/agents",
	".opencode/skill", ".opencode/skills", ".opencode/mode", ".opencode/modes",
}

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

// ProtectedNames returns the names that the host would later execute or obey, other than git's.
func ProtectedNames() []string { return slices.Clone(protectedNames) }

// ProtectedIn returns the canonical paths that would be protected if a folder were granted for writing.
// They include what the host's links and git settings lead to.
func ProtectedIn(folder string) ([]string, error) {
	policy, err := Resolve(Request{Rules: []Rule{{Effect: Write, Path: folder}}, Home: "/nonexistent", Workdir: folder})
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, protected := range policy.Protected() {
		paths = append(paths, protected.Path)
	}
	return paths, nil
}

func protectedOrigin(name string) profiles.Origin {
	return profiles.Origin{Key: "protected name " + name}
}

// protector finds the protected paths of one write grant.
type protector struct {
	*resolver
	grant string
	// lifted are the names in filesystem.unprotect.
	lifted []string
	user   git.User
	// visited counts the submodules and worktrees.
	visited int
	// seen holds the spellings that are protected already.
	seen map[string]bool
	// firm keeps a name protected against a grant of its path, or of one beneath it.
	firm bool
}

// addProtected protects the names at the top of each write grant, and what git obeys there. Unless depth is 0, it
// also searches that many levels of the working directory.
func (r *resolver) addProtected(depth int) error {
	request := &r.request
	lifted, err := liftedNames(request.Unprotect)
	if err != nil {
		return err
	}
	base := protector{resolver: r, lifted: lifted, seen: map[string]bool{}}
	base.user = git.User{Home: request.Home, Getenv: request.Getenv}
	if depth > 0 {
		if err := base.searchFrom(request.Workdir, depth); err != nil {
			return err
		}
	}
	for _, grant := range slices.SortedFunc(maps.Keys(r.writable), treeOrder) {
		if n := r.nodes[grant]; n == nil || n.write == nil || n.kind != folder {
			continue
		}
		p := base
		p.grant = grant
		for _, name := range protectedNames {
			p.protect(child(grant, name), name)
		}
		p.protectRepository(grant)
		p.protectRepositoryAbove(grant)
	}
	workdir := r.host.resolve(request.Workdir).path
	base.protectRepositoryAround(workdir)
	base.warnOfHiddenGitFolder(workdir)
	return nil
}

func liftedNames(settings []profiles.Text) ([]string, error) {
	gitNames := []string{git.PointerName, git.HooksName, git.ConfigName, git.CommonDirName, git.WorktreesName,
		git.ModulesName}
	known := slices.Concat(gitNames, protectedNames)
	var lifted []string
	for _, setting := range settings {
		name := path.Clean(setting.Value)
		if slices.ContainsFunc(known, func(k string) bool { return fsutil.Within(k, name) }) {
			lifted = append(lifted, name)
			continue
		}
		if nearest, ok := textutil.Nearest(name, known); ok {
			return nil, setting.Origin.Errorf("%q is not a protected name; did you mean %q?", name, nearest)
		}
		return nil, setting.Origin.Errorf("%q is not a protected name; those are %s", name, strings.Join(known, ", "))
	}
	return lifted, nil
}

func (p *protector) isLifted(name string) bool {
	return slices.ContainsFunc(p.lifted, func(lifted string) bool { return fsutil.Within(name, lifted) })
}

// protect denies writing at a path, or lists it as absent. name is what filesystem.unprotect calls it.
func (p *protector) protect(spelled, name string) {
	if p.seen[spelled] || p.isLifted(name) {
		return
	}
	// A grant of the very path lifts the rule too.
	firm := p.firm && strings.HasSuffix(spelled, "/"+name)
	if p.writable[spelled] && !firm {
		return
	}
	// Outside the write grants, only a link that the agent can change matters.
	found := p.host.resolve(spelled)
	if !p.accessAt(found.path).write && p.plantable(found.links) == nil {
		return
	}

	origin := protectedOrigin(name)
	entry := Protected{Path: found.path, Grant: p.grant, Name: name, Origin: origin}
	entry.Absent = found.err != nil && found.barrier == "" && found.dangling == ""
	if !entry.Absent {
		rule := &Rule{Effect: DenyWrite, Path: spelled, Presence: Optional, Final: firm, Origin: origin, protects: name}
		// This fails for a path that cannot be looked up, and such a path counts as absent.
		_ = p.addDenial(match{rule: rule, spelled: spelled, resolution: found})
	}
	if !fsutil.Within(entry.Path, p.grant) {
		entry.Grant = p.grantAbove(entry.Path)
	}
	if p.agentWrites(entry.Path) {
		p.protected = append(p.protected, entry)
	}
	p.seen[spelled] = true
}
