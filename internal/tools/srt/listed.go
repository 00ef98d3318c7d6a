package srt

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/jsontree"
	"github.com/carrel-sandbox/carrel/profiles"
)

// This file makes a sandbox in which only what the settings list is readable.

// Load is profiles.Load, but takes files of settings among the profiles. workdir is
// where the command is to start, if that is not the caller's working directory.
func Load(references []string, workdir string, notes *Notes) (*profiles.Profile, error) {
	return profiles.LoadWith(func(data []byte, at profiles.Origin, into *profiles.Profile) (bool, error) {
		if !jsontree.LooksLikeJSON(data) {
			return false, nil
		}
		return Translate(data, at.File, workdir, into, notes)
	}, references...)
}

// Translate merges a JSON file into a profile if the file has settings of srt or Claude Code.
// For any other file it reports false, and changes nothing.
func Translate(data []byte, file, workdir string, into *profiles.Profile, notes *Notes) (bool, error) {
	root, err := parse(data, profiles.Origin{File: file})
	if err != nil {
		return false, errorIfSettings(data, err)
	}
	if !hasKeyOfSrt(root) && !isClaudeCode(root) {
		return false, nil
	}
	// A file with keys of both kinds goes to the profile's decoder, which refuses srt's by name.
	if _, mixed := keyOfProfile(root); mixed {
		return false, nil
	}
	t := newTranslation(into, notes)
	if err := t.read(root); err != nil {
		return true, err
	}
	t.dropUnavailable()
	return true, t.finishListed(cmp.Or(workdir, "."))
}

// Import merges files of either form, in Claude Code's order of priority.
func Import(files []string, notes *Notes) (*profiles.Profile, error) {
	t := newTranslation(&profiles.Profile{}, notes)
	byPriority := func(a, b string) int { return priority(a) - priority(b) }
	for _, file := range slices.SortedStableFunc(slices.Values(files), byPriority) {
		if err := t.readFile(file); err != nil {
			return nil, err
		}
	}
	return t.profile, t.finishListed("")
}

// finishListed grants the working directory, without which nothing can start.
// workdir is empty if that is not known yet.
func (t *translation) finishListed(workdir string) error {
	if at, all := t.allWritable(); all {
		t.warn(at, "a profile does not open the whole disk by default, so only the lists apply")
	}
	files := &t.profile.Filesystem
	if !files.Toolchains.Set {
		files.Toolchains = profiles.Switch{Set: true, On: true, Origin: profiles.Origin{Key: "the tools on your PATH"}}
	}
	isWorkdir := func(p profiles.Path) bool { return filepath.Clean(p.Path) == "." }
	if !slices.ContainsFunc(slices.Concat(files.Read, files.Write), isWorkdir) && !containsHome(workdir) {
		origin := profiles.Origin{Key: "the working directory"}
		files.Read = append(files.Read, profiles.Path{Path: ".", Yields: true, Origin: origin})
	}
	t.warnOfLoopback()
	t.canAsk = true
	return t.finish(0)
}

func containsHome(folder string) bool {
	canonical := func(path string) string {
		absolute, _ := filepath.Abs(path)
		resolved, _ := filepath.EvalSymlinks(absolute)
		return cmp.Or(resolved, absolute)
	}
	return folder != "" && fsutil.Within(canonical(os.Getenv("HOME")), canonical(folder))
}
