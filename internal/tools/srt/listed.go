package srt

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"slices"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/textutil"
	"github.com/carrel-sandbox/carrel/profiles"
)

// This file makes a sandbox in which only what the settings list is readable.

// Load is profiles.Load, but takes files of settings among the profiles. workdir is
// where the command is to start, if that is not the caller's working directory.
func Load(references []string, workdir string, notes *Notes) (*profiles.Profile, error) {
	return profiles.LoadWith(func(data []byte, at profiles.Origin, into *profiles.Profile) (bool, error) {
		if text, _ := textutil.ToUTF8(data); !startsAsJSON(text) {
			return false, nil
		}
		root, err := parse(data, profiles.Origin{File: at.File})
		if err != nil {
			return false, slipIn(data, err)
		}
		if !hasKeyOfSrt(root) && !isClaudeCode(root) {
			return false, nil
		}
		// The profile's own decoder then refuses the other keys, by name.
		if _, mixed := keyOfProfile(root); mixed {
			return false, nil
		}
		t := newTranslation(into, notes)
		if err := t.read(root); err != nil {
			return true, err
		}
		t.fitToHost()
		return true, t.finishListed(cmp.Or(workdir, "."))
	}, references...)
}

func startsAsJSON(text []byte) bool {
	text = bytes.TrimSpace(text)
	return len(text) > 0 && (text[0] == '{' || text[0] == '/')
}

// Import merges files of either form, in Claude Code's order of priority.
func Import(files []string, notes *Notes) (*profiles.Profile, error) {
	t := newTranslation(&profiles.Profile{}, notes)
	for _, file := range slices.SortedStableFunc(slices.Values(files), func(a, b string) int { return priority(a) - priority(b) }) {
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
		t.warn(at, "a profile does not open the whole disk unasked, so only the lists hold")
	}
	files := &t.profile.Filesystem
	if !files.Toolchains.Set {
		files.Toolchains = profiles.Switch{Set: true, On: true, Origin: profiles.Origin{Key: "the tools on your PATH"}}
	}
	isWorkdir := func(p profiles.Path) bool { return filepath.Clean(p.Path) == "." }
	if !slices.ContainsFunc(slices.Concat(files.Read, files.Write), isWorkdir) && !holdsHome(workdir) {
		files.Read = append(files.Read, profiles.Path{Path: ".", Yields: true, Origin: profiles.Origin{Key: "the working directory"}})
	}
	t.warnOfLoopback()
	return t.finish(0)
}

func holdsHome(folder string) bool {
	canonical := func(path string) string {
		absolute, _ := filepath.Abs(path)
		resolved, _ := filepath.EvalSymlinks(absolute)
		return cmp.Or(resolved, absolute)
	}
	return folder != "" && fsutil.Within(canonical(os.Getenv("HOME")), canonical(folder))
}
