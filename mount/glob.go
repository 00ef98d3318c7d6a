package mount

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/sys/unix"
)

const (
	maxWalkEntries = 2_000_000
	maxWalkDepth   = 256
	// Each match may take a mount, and its folders more. The kernel's default
	// bound on one namespace is 100,000.
	maxGlobMatches = 10_000
)

// pattern is a glob split into the folder that it starts at and the rest.
type pattern struct {
	rule *Rule
	// spelled is the starting folder as written, and start is where that leads.
	spelled, start string
	segments       []segment
	// matches are relative to the starting folder.
	matches []string
	// covered means that a plain grant gives as much already. If there are too many matches, such a
	// pattern is dropped, and does not stop the run.
	covered, dropped bool
}

// segment is the part of a glob between two slashes.
type segment struct {
	text    string
	literal bool
	// Every name that a wildcard matches has this text at its start, in it, and at its end.
	prefix, middle, suffix string
}

func (s *segment) anyDepth() bool { return !s.literal && s.text == "**" }

func (s *segment) matches(name string) bool {
	if s.literal {
		return s.text == name
	}
	// Most names fail these, which are many times faster.
	return strings.HasSuffix(name, s.suffix) && strings.HasPrefix(name, s.prefix) &&
		strings.Contains(name, s.middle) && doublestar.MatchUnvalidated(s.text, name)
}

func wildcardSegment(text string) segment {
	const special = `*?[]{}\`
	s := segment{text: text}
	s.prefix = text[:strings.IndexAny(text, special)]
	s.suffix = text[strings.LastIndexAny(text, special)+1:]
	// What stands in brackets or braces need not be in the name.
	rest := strings.TrimLeft(text[len(s.prefix):], "*?")
	if end := strings.IndexAny(rest, special); end >= 0 {
		s.middle = rest[:end]
	}
	return s
}

func parseSegment(text string) segment {
	var plain strings.Builder
	for i := 0; i < len(text); i++ {
		if strings.IndexByte("*?[{", text[i]) >= 0 {
			return wildcardSegment(text)
		}
		if text[i] == '\\' && i+1 < len(text) {
			i++
		}
		plain.WriteByte(text[i])
	}
	return segment{text: plain.String(), literal: true}
}

func parsePattern(rule *Rule) (*pattern, error) {
	p := &pattern{rule: rule}
	for text := range strings.SplitSeq(rule.Glob, "/") {
		next := parseSegment(text)
		switch {
		case text == "" || text == ".":
		case next.literal && len(p.segments) == 0:
			p.spelled += "/" + next.text
		case text == "..":
			return nil, rule.Origin.Errorf("%s: a glob cannot hold .. after a wildcard; write the path without it",
				rule.Path)
		case !doublestar.ValidatePattern(text):
			return nil, rule.Origin.Errorf(
				`%s is not a valid glob; close each [ and { before the next slash, or put \ before it`, rule.Path)
		default:
			p.segments = append(p.segments, next)
		}
	}
	// A rule covers all beneath its path anyway.
	for len(p.segments) > 0 && p.segments[len(p.segments)-1].anyDepth() {
		p.segments = p.segments[:len(p.segments)-1]
	}
	return p, nil
}

// progress is how far one pattern has matched on the way to some folder.
type progress struct {
	*pattern
	next int
}

// walk matches every pattern in one pass that follows no links.
type walk struct {
	// waiting holds the patterns by starting folder, until the walk gets there.
	waiting          map[string][]*pattern
	patterns         []*pattern
	entries, matches int
	// scope limits the walk to the folders above and beneath it.
	scope string
}

// matchAll fills in the matches of each pattern.
func matchAll(patterns []*pattern, scope string) error {
	w := walk{waiting: map[string][]*pattern{}, patterns: patterns, scope: scope}
	var starts []string
	for _, p := range patterns {
		w.waiting[p.start] = append(w.waiting[p.start], p)
		starts = append(starts, p.start)
	}
	slices.SortFunc(starts, treeOrder)
	for _, start := range starts {
		if w.waiting[start] != nil {
			if err := w.visit(unix.AT_FDCWD, start, start, nil, 0); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *walk) visit(parentFD int, name, path string, active []progress, depth int) error {
	for _, p := range w.waiting[path] {
		active = advance(slices.Clip(active), progress{p, 0})
	}
	delete(w.waiting, path)
	// The sandbox has a /proc of its own, and the host's changes during the walk.
	if !overlap(path, w.scope) || path == "/proc" {
		return nil
	}
	if depth > maxWalkDepth {
		return active[0].tooWide("goes more than %d folders deep", maxWalkDepth)
	}
	// By descriptor, so that a neighbour who swaps in a link cannot lead the walk away.
	fd, err := unix.Openat(parentFD, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return w.unreadable(path, active, err)
	}
	dir := os.NewFile(uintptr(fd), path)
	defer dir.Close()
	named, everywhere := splitProgress(active)
	for {
		entries, err := dir.ReadDir(1024)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return w.unreadable(path, active, err)
		}
		w.entries += len(entries)
		if w.entries > maxWalkEntries {
			return active[0].tooWide("searches more than %d files", maxWalkEntries)
		}
		for _, entry := range entries {
			deeper, err := w.match(path, entry, named, everywhere)
			if err == nil && len(deeper) > 0 {
				err = w.visit(fd, entry.Name(), child(path, entry.Name()), deeper, depth+1)
			}
			if err != nil {
				return err
			}
		}
	}
}

// splitProgress returns the patterns that are at a name, and the set that every folder inherits through a **.
func splitProgress(active []progress) (named, everywhere []progress) {
	named = make([]progress, 0, len(active))
	everywhere = make([]progress, 0, len(active))
	for _, at := range active {
		if at.dropped {
			continue
		}
		// advance has put the successor of each ** in the set.
		isAnyDepth := at.segments[at.next].anyDepth()
		if isAnyDepth || at.next > 0 && at.segments[at.next-1].anyDepth() {
			everywhere = append(everywhere, at)
		}
		if !isAnyDepth {
			named = append(named, at)
		}
	}
	return named, slices.Clip(everywhere)
}

// match records the patterns that end at entry, and returns those that go on inside it.
func (w *walk) match(folder string, entry fs.DirEntry, named, everywhere []progress) (deeper []progress, _ error) {
	name := entry.Name()
	if entry.IsDir() {
		deeper = everywhere
	}
	for _, at := range named {
		switch {
		case !at.segments[at.next].matches(name):
		case at.next == len(at.segments)-1:
			if err := w.record(at.pattern, child(folder, name)); err != nil {
				return nil, err
			}
		case entry.IsDir():
			deeper = advance(deeper, progress{at.pattern, at.next + 1})
		}
	}
	return deeper, nil
}

// advance adds at to the set, and its successor where ** may match nothing.
func advance(set []progress, at progress) []progress {
	if slices.Contains(set, at) {
		return set
	}
	set = append(set, at)
	if at.segments[at.next].anyDepth() {
		return advance(set, progress{at.pattern, at.next + 1})
	}
	return set
}

// unreadable denies a folder that cannot be searched as a whole: an agent could
// chmod it to 0 in one run, to keep a file from the glob, and back in the next.
func (w *walk) unreadable(path string, active []progress, cause error) error {
	if errors.Is(cause, unix.ENOENT) || errors.Is(cause, unix.ENOTDIR) || errors.Is(cause, unix.ELOOP) {
		return nil
	}
	for _, at := range active {
		if !errors.Is(cause, fs.ErrPermission) {
			return at.rule.Origin.Errorf("cannot search %s for %s: %w", path, at.rule.Path, cause)
		}
		if at.rule.Effect.denies() {
			if err := w.record(at.pattern, path); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *walk) record(p *pattern, path string) error {
	if p.dropped || !overlap(path, w.scope) {
		return nil
	}
	w.matches++
	p.matches = append(p.matches, strings.TrimPrefix(path[len(p.start):], "/"))
	if w.matches > maxGlobMatches {
		w.dropCovered()
	}
	if w.matches > maxGlobMatches {
		return p.tooWide("brings the globs' matches past %d", maxGlobMatches)
	}
	return nil
}

func (w *walk) dropCovered() {
	for _, p := range w.patterns {
		if p.covered {
			w.matches -= len(p.matches)
			p.matches = nil
			p.dropped = true
		}
	}
}

func (p *pattern) tooWide(how string, limit int) error {
	return p.rule.Origin.Errorf("the glob %s "+how+"; narrow it, or name a folder instead", p.rule.Path, limit)
}
