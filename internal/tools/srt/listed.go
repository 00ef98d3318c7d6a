package srt

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/carrel-sandbox/carrel/internal/caller"
	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/jsontree"
	"github.com/carrel-sandbox/carrel/profiles"
)

// This file makes a sandbox in which only what the settings list is readable.

// Load is profiles.Load, but takes files of settings among the profiles. workdir is
// where the command is to start, if that is not the caller's working directory.
func Load(references []string, workdir string, notes *Notes) (*profiles.Profile, error) {
	load := func(l profiles.Loader) (*profiles.Profile, error) { return l.Load(references...) }
	return LoadWith(profiles.Loader{}, load, workdir, notes)
}

// LoadWith is Load for the caller that a loader names. load reads the profiles with the loader that it is given.
func LoadWith(
	loader profiles.Loader, load func(profiles.Loader) (*profiles.Profile, error), workdir string, notes *Notes,
) (*profiles.Profile, error) {
	l := &listing{loader: loader, workdir: cmp.Or(workdir, "."), notes: notes}
	loader.Translate = l.translate
	before := *notes
	profile, err := load(loader)
	if err != nil || l.lateManaged == "" {
		return profile, err
	}
	// What the managed file overrules has been merged already, so all is read again.
	for _, file := range profile.Files {
		if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
			return nil, fmt.Errorf("%s cannot be read twice; name %s before the other settings", file, l.lateManaged)
		}
	}
	*notes = before
	return load(loader)
}

// listing is what the files of settings among some profiles have in common.
type listing struct {
	loader  profiles.Loader
	workdir string
	notes   *Notes

	managed      managed
	hasUnmanaged bool
	// lateManaged is a managed file that came after other settings.
	lateManaged string
}

// translate merges a JSON file into a profile if the file has settings of srt or Claude Code.
// For any other file it reports false, and changes nothing.
func (l *listing) translate(data []byte, at profiles.Origin, into *profiles.Profile) (bool, error) {
	if !jsontree.LooksLikeJSON(data) {
		return false, nil
	}
	root, err := parse(data, profiles.Origin{File: at.File})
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
	t := newTranslation(into, caller.New(l.loader.Env, l.loader.Dir), l.notes)
	if l.managed != nil {
		t.managed = l.managed
	}
	if isManaged(t.absolute(at.File)) {
		t.managed.add(root)
		l.managed = t.managed
		if l.hasUnmanaged {
			l.lateManaged = at.File
		}
	} else {
		l.hasUnmanaged = true
	}
	if err := t.read(root); err != nil {
		return true, err
	}
	t.dropUnavailable()
	return true, t.finishListed(l.workdir)
}

// Import merges files of either form, in Claude Code's order of priority.
func Import(files []string, notes *Notes) (*profiles.Profile, error) {
	t := newTranslation(&profiles.Profile{}, caller.Self(), notes)
	if err := t.readFiles(files); err != nil {
		return nil, err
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
	if !slices.ContainsFunc(slices.Concat(files.Read, files.Write), isWorkdir) && !t.containsHome(workdir) {
		origin := profiles.Origin{Key: "the working directory"}
		files.Read = append(files.Read, profiles.Path{Path: ".", Yields: true, Origin: origin})
	}
	t.warnOfLoopback()
	t.canAsk = true
	return t.finish(0)
}

func (t *translation) containsHome(folder string) bool {
	canonical := func(path string) string {
		absolute := filepath.Clean(t.absolute(path))
		resolved, _ := filepath.EvalSymlinks(absolute)
		return cmp.Or(resolved, absolute)
	}
	return folder != "" && fsutil.Within(canonical(t.caller.Getenv("HOME")), canonical(folder))
}
