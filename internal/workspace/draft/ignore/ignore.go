// Package ignore says which paths the host's git would ignore. It reads only the host's files, so
// nothing that an agent writes in its draft can hide a change.
//
// `git check-ignore` cannot do this job: it asks the host what kind of file a path is, and stops at
// any path beneath a symlink or in a submodule.
package ignore

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/git"
)

// maxRulesSize bounds one file of rules.
const maxRulesSize = 1 << 20

// Scope is the rules that hold in one folder.
type Scope struct {
	// folder is absolute.
	folder string
	// repository is nil outside any.
	repository *repository
	// patterns are in rising order of precedence.
	patterns []pattern
	// ignored means that a rule matched this folder or one above it, so that no rule within it counts.
	ignored bool
	// global are the user's rules for every repository.
	global string
}

// In returns the rules of a canonical folder. globalRules is the path of git's core.excludesFile.
func In(folder, globalRules string) Scope {
	top := folder
	for top != "/" && !isRepository(top) {
		top = filepath.Dir(top)
	}
	if top == "/" {
		top = folder
	}
	scope := Scope{folder: top, global: read(git.Open(globalRules))}.withOwnRules()
	for name := range strings.FieldsFuncSeq(folder[len(top):], func(r rune) bool { return r == '/' }) {
		scope = scope.Enter(name, true)
	}
	if scope.ignored {
		// A folder that some outer repository ignores whole, as one of dotfiles does, is no part of it.
		return Scope{folder: folder, global: scope.global}.withOwnRules()
	}
	return scope
}

func isRepository(folder string) bool {
	_, err := os.Lstat(folder + "/.git")
	return err == nil
}

// Enter returns the rules of a folder in this one. onHost says whether the host has that folder.
func (s Scope) Enter(name string, onHost bool) Scope {
	s.ignored = s.matches(name, true)
	s.folder += "/" + name
	if !onHost {
		return s
	}
	return s.withOwnRules()
}

func (s Scope) withOwnRules() Scope {
	if isRepository(s.folder) {
		s.repository = openRepository(s.folder)
		s.ignored = false
		s.patterns = parse(s.folder, s.global+"\n"+read(git.Open(s.repository.common+"/info/exclude")))
	}
	if own := read(fsutil.OpenNoFollow(s.folder + "/.gitignore")); own != "" {
		s.patterns = slices.Concat(s.patterns, parse(s.folder, own))
	}
	return s
}

// read takes a file that cannot be read for an empty one, as git does.
func read(file *os.File, err error) string {
	if err != nil {
		return ""
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, maxRulesSize))
	return strings.TrimPrefix(string(text), "\ufeff")
}

// Ignores reports whether a name in this folder is ignored, with all beneath it. What git tracks is never ignored.
func (s Scope) Ignores(name string, isFolder bool) bool {
	return s.matches(name, isFolder) && !s.Tracks(name)
}

// Tracks reports whether the host's git tracks a name in this folder, or something beneath it.
func (s Scope) Tracks(name string) bool {
	return s.repository != nil && s.repository.tracks(s.folder+"/"+name)
}

func (s Scope) matches(name string, isFolder bool) bool {
	if s.ignored {
		return true
	}
	path := s.folder + "/" + name
	for _, p := range slices.Backward(s.patterns) {
		subject := name
		if p.anchor != "" {
			subject = path[len(p.anchor)+1:]
		}
		if (isFolder || !p.onlyFolders) && doublestar.MatchUnvalidated(p.glob, subject) {
			return !p.negated
		}
	}
	return false
}

// pattern is one line of gitignore(5).
type pattern struct {
	glob string
	// anchor is the folder at which glob starts. Without one, glob matches a name at any depth.
	anchor               string
	negated, onlyFolders bool
}

func parse(folder, text string) []pattern {
	var patterns []pattern
	for line := range strings.Lines(text) {
		line = trimSpaces(strings.TrimRight(line, "\r\n"))
		if line == "" || line[0] == '#' {
			continue
		}
		var p pattern
		line, p.negated = strings.CutPrefix(line, "!")
		line, p.onlyFolders = strings.CutSuffix(line, "/")
		if strings.Contains(line, "/") {
			p.anchor = folder
		}
		p.glob = git.Glob(strings.TrimPrefix(line, "/"))
		if doublestar.ValidatePattern(p.glob) {
			patterns = append(patterns, p)
		}
	}
	return patterns
}

// trimSpaces removes the spaces at the end, unless a backslash quotes the first.
func trimSpaces(line string) string {
	trimmed := strings.TrimRight(line, " ")
	backslashes := len(trimmed) - len(strings.TrimRight(trimmed, `\`))
	if trimmed != line && backslashes%2 == 1 {
		return trimmed + " "
	}
	return trimmed
}
