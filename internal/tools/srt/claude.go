package srt

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/filter"
	"github.com/carrel-sandbox/carrel/internal/caller"
	"github.com/carrel-sandbox/carrel/profiles"
)

// This file reads Claude Code's settings, which early srt took too.

func isClaudeCode(root node) bool {
	if root.has("permissions") || root.has("sandbox") {
		return true
	}
	isInItsPlace := filepath.Base(filepath.Dir(root.at.File)) == ".claude" || isManaged(root.at.File)
	return isInItsPlace && !hasKeyOfSrt(root)
}

// ClaudeCodeFiles returns those that exist, from the lowest priority to the highest.
func ClaudeCodeFiles() []string { return existing(claudeCodeFilesOf("", caller.Self())) }

func existing(files []string) []string {
	return slices.DeleteFunc(slices.Clone(files), func(file string) bool {
		_, err := os.Stat(file)
		return os.IsNotExist(err)
	})
}

func claudeCodeFilesOf(project string, who caller.Caller) []string {
	folder := managedOnLinux
	if runtime.GOOS == "darwin" {
		folder = managedOnMacOS
	}
	dropIns, _ := filepath.Glob(folder + "/" + managedDropIns + "/[^.]*.json") // the pattern is valid
	return append([]string{
		usersClaudeFile(who),
		filepath.Join(project, ".claude/settings.json"),
		filepath.Join(project, ".claude/settings.local.json"),
		managedOnLinux + "/settings.json",
		folder + "/" + managedName,
	}, dropIns...)
}

func usersClaudeFile(who caller.Caller) string {
	folder := cmp.Or(who.Getenv("CLAUDE_CONFIG_DIR"), filepath.Join(who.Getenv("HOME"), ".claude"))
	return filepath.Join(folder, "settings.json")
}

// byPriority ranks files by their paths. One that is not in one of Claude Code's places ranks as the project's.
func (t *translation) byPriority(a, b string) int {
	rank := func(file string) int {
		file = filepath.Clean(t.absolute(file))
		switch {
		case filepath.Base(filepath.Dir(file)) == managedDropIns:
			return 4
		case isManaged(file):
			return 3
		case filepath.Base(file) == "settings.local.json":
			return 2
		case file == usersClaudeFile(t.caller):
			return 0
		}
		return 1
	}
	return rank(a) - rank(b)
}

func (t *translation) readClaudeCode(root node) error {
	const forClaude = "it is for Claude Code itself"
	files := &t.profile.Filesystem
	if !slices.ContainsFunc(files.Write, func(p profiles.Path) bool { return p.Path == "." }) {
		files.Write = append(files.Write, profiles.Path{Path: ".", Origin: profiles.Origin{Key: "as in Claude Code"}})
	}
	sandbox := t.topKeys()
	for _, key := range []string{
		"enabled", "failIfUnavailable", "autoAllowBashIfSandboxed", "allowUnsandboxedCommands", "excludedCommands",
	} {
		sandbox[key] = t.ignored("carrel runs every command in the sandbox")
	}
	known := t.topKeys() // a file may hold both forms
	known["sandbox"] = t.object(sandbox)
	known["permissions"] = t.object(keys{
		"allow":                        list(text(t.addAllowRule)),
		"deny":                         list(text(t.addDenyRule)),
		"ask":                          list(text(t.addAskRule)),
		"additionalDirectories":        t.grants(&t.profile.Filesystem.Write),
		"defaultMode":                  t.ignored(forClaude),
		"disableBypassPermissionsMode": t.ignored(forClaude),
		"disableAutoMode":              t.ignored(forClaude),
	})
	known[lockOfRules] = t.lock
	return decodeObject(known, func(_ string, at profiles.Origin) error {
		t.note(at, forClaude)
		return errUnused
	})(root)
}

// permission is a rule of the form Tool(SUBJECT).
type permission struct {
	tool    string
	subject profiles.Text
}

// parsePermission leaves the tool empty for a rule that names no host or path.
func (t *translation) parsePermission(written profiles.Text) (permission, error) {
	tool, rest, hasSubject := strings.Cut(strings.TrimSpace(written.Value), "(")
	subject, closed := strings.CutSuffix(rest, ")")
	subject, isHost := strings.CutPrefix(strings.TrimSpace(subject), "domain:")
	tool = strings.TrimSpace(tool)
	switch {
	case !slices.Contains([]string{"WebFetch", "Read", "Edit", "Write"}, tool), !hasSubject,
		tool == "WebFetch" && strings.TrimSpace(rest) == "*)":
		t.note(written.Origin, "a rule for the tool "+tool+" names no path or host")
		return permission{}, nil
	case !closed || subject == "" || isHost != (tool == "WebFetch"):
		return permission{}, written.Origin.Errorf(
			"%q is not a rule; write WebFetch(domain:HOST), Read(PATH) or Edit(PATH)", written.Value)
	}
	return permission{tool, profiles.Text{Value: strings.TrimSpace(subject), Origin: written.Origin}}, nil
}

func (t *translation) addAllowRule(written profiles.Text) error {
	p, err := t.parsePermission(written)
	if p.tool == "WebFetch" {
		err = checkHost(p.subject)
	}
	// Claude Code writes these rules itself, and passes over one that it cannot use. That allows nothing more.
	if err != nil {
		t.Warnings = append(t.Warnings, err.Error()+"; until then it allows nothing")
		return nil
	}
	into := &t.profile.Filesystem.Write
	switch p.tool {
	case "":
		return nil
	case "WebFetch":
		t.network.allowed = append(t.network.allowed, p.subject)
		return nil
	case "Read":
		into = &t.profile.Filesystem.Read
	}
	// If a path can be read in two ways, a grant takes the one in the project, provided that it exists.
	readings := p.readings()
	if len(readings) > 1 && !exists(t.absolute(readings[0])) {
		readings = readings[1:]
		t.note(written.Origin, "the project has no ."+readings[0]+", so the path is taken to be absolute")
	}
	return t.addPath(into, profiles.Path{}, profiles.Text{Value: readings[0], Origin: written.Origin})
}

func checkHost(host profiles.Text) error {
	_, err := filter.Compile(profiles.Network{Allow: expandLocalhost(host)}, func(string) string { return "" })
	return err
}

func (t *translation) addDenyRule(written profiles.Text) error {
	p, err := t.parsePermission(written)
	into := &t.profile.Filesystem.DenyWrite
	switch p.tool {
	case "":
		return err
	case "WebFetch":
		t.network.denied = append(t.network.denied, p.subject)
		return nil
	case "Read":
		into = &t.profile.Filesystem.DenyRead
	}
	readings := p.readings()
	// As in .gitignore, a bare name matches at any depth.
	name := p.subject.Value
	if !strings.Contains(strings.TrimSuffix(name, "/"), "/") && strings.Trim(name, ".~*/") != "" {
		readings = append(readings, "**/"+name)
	}
	for _, reading := range readings {
		path := profiles.Text{Value: reading, Origin: written.Origin}
		if err := t.addPath(into, profiles.Path{Final: true}, path); err != nil {
			return err
		}
	}
	return nil
}

// readings returns the paths that a rule can mean. "/a" has two: Claude Code takes it
// to be in the project, and early versions of srt took it to be absolute.
func (p permission) readings() []string {
	switch path := p.subject.Value; {
	case strings.HasPrefix(path, "//"):
		return []string{path[1:]}
	case strings.HasPrefix(path, "/"):
		return []string{"." + path, path}
	default:
		return []string{path}
	}
}

// exists reports whether a path exists, or for a glob the folder before its first wildcard.
func exists(path string) bool {
	if wildcard := strings.IndexAny(path, "*?"); wildcard >= 0 {
		path = filepath.Dir(path[:wildcard+1])
	}
	_, err := os.Lstat(path)
	return err == nil
}
