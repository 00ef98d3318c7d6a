package gitconfig

import (
	"path"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/workspace/git"
)

// missingDriver runs in place of a driver that was not copied. Without it, git would pass over the attribute in
// silence, and store a file that was meant to be encrypted or stripped as it is.
const missingDriver = "echo 'carrel: your git driver for this file is not copied into the sandbox; " +
	"set it under git.config' >&2; false"

// copyDrivers copies the filters and merge drivers that are known to hold no credential. Any other is a command
// line that may have a token in it, so it is replaced by one that fails.
func (g *generator) copyDrivers() {
	for _, s := range g.users {
		isFilter := s.Section == "filter" && (s.Name == "clean" || s.Name == "smudge" || s.Name == "process")
		isMergeDriver := s.Section == "merge" && s.Name == "driver"
		if !isFilter && !isMergeDriver || s.Subsection == "" || g.own.hasSection(s.Key) {
			continue
		}
		switch {
		case s.value == "", s.value == "true", s.value == "cat", runsLFS(s.value):
			g.copied = append(g.copied, s)
		case s.Name == "process":
			// The repository's own clean and smudge must be able to take over, and a process would outrank them.
			g.set("filter."+s.Subsection+".clean", missingDriver)
			g.set("filter."+s.Subsection+".smudge", missingDriver)
		default:
			g.set(s.name(), missingDriver)
		}
		if isFilter {
			g.requireFilter(s)
		}
	}
}

// requireFilter makes git stop if a filter fails, as git-lfs does where it is not granted. git then wants both
// directions, so one that the user has not set passes the file through.
func (g *generator) requireFilter(s setting) {
	prefix := "filter." + s.Subsection + "."
	if s.value == "" || g.copied.has(prefix+"required") {
		return
	}
	g.set(prefix+"required", "true")
	for _, direction := range []string{"clean", "smudge"} {
		if !g.users.has(prefix+direction) && !g.users.has(prefix+"process") {
			g.set(prefix+direction, "cat")
		}
	}
}

func (all settings) hasSection(key git.Key) bool {
	return slices.ContainsFunc(all, func(s setting) bool {
		return s.Section == key.Section && s.Subsection == key.Subsection
	})
}

// runsLFS is true of the command lines that `git lfs install` writes.
func runsLFS(command string) bool {
	words := strings.Fields(strings.Replace(command, "git lfs ", "git-lfs ", 1))
	if len(words) == 0 || path.Base(words[0]) != "git-lfs" {
		return false
	}
	known := []string{"clean", "smudge", "filter-process", "--skip", "--", "%f"}
	return !slices.ContainsFunc(words[1:], func(word string) bool { return !slices.Contains(known, word) })
}
