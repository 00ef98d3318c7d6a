package srt

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/profiles"
)

// This file reads Claude Code's settings, which early srt took too.

const managedFolder = "/etc/claude-code"

func isClaudeCode(root node) bool {
	if root.has("permissions") || root.has("sandbox") {
		return true
	}
	return filepath.Base(filepath.Dir(root.at.File)) == ".claude" && !hasKeyOfSrt(root)
}

// ClaudeCodeFiles returns those that exist, from the lowest priority to the highest.
func ClaudeCodeFiles() []string {
	return slices.DeleteFunc(claudeCodeFilesOf(""), func(file string) bool {
		_, err := os.Lstat(file)
		return os.IsNotExist(err)
	})
}

func claudeCodeFilesOf(project string) []string {
	return []string{
		managedFolder + "/settings.json",
		managedFolder + "/managed-settings.json",
		usersClaudeFile(),
		filepath.Join(project, ".claude/settings.json"),
		filepath.Join(project, ".claude/settings.local.json"),
	}
}

func usersClaudeFile() string { return filepath.Join(os.Getenv("HOME"), ".claude/settings.json") }

// priority ranks a file by its path. A file that is not in one of Claude Code's places ranks as the project's.
func priority(file string) int {
	absolute, _ := filepath.Abs(file)
	switch {
	case strings.HasSuffix(filepath.Dir(absolute), managedFolder), filepath.Base(file) == "managed-settings.json":
		return 0
	case absolute == usersClaudeFile():
		return 1
	case filepath.Base(file) == "settings.local.json":
		return 3
	}
	return 2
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
	})
	return decodeObject(known, func(_ string, at profiles.Origin) error {
		t.note(at, forClaude)
		return nil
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
	case !slices.Contains([]string{"WebFetch", "Read", "Edit", "Write"}, tool), !hasSubject:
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
	into := &t.profile.Filesystem.Write
	switch p.tool {
	case "":
		return err
	case "WebFetch":
		t.network.allowed = append(t.network.allowed, p.subject)
		return nil
	case "Read":
		into = &t.profile.Filesystem.Read
	}
	// If a path can be read in two ways, a grant takes the one in the project, provided that it exists.
	readings := p.readings()
	if len(readings) > 1 && !exists(readings[0]) {
		readings = readings[1:]
		t.note(written.Origin, "the project has no ."+readings[0]+", so the path is taken to be absolute")
	}
	return t.addPath(into, profiles.Path{}, profiles.Text{Value: readings[0], Origin: written.Origin})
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
