package mount

import (
	"slices"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
)

// LateMatch is a path that a denial's glob matches now, but did not when the mounts were made.
type LateMatch struct {
	Path string
	Rule Rule
}

// HasDenialGlobs reports whether there can be a LateMatch.
func (p *Policy) HasDenialGlobs() bool { return slices.ContainsFunc(p.rules, Rule.isDenialGlob) }

func (r Rule) isDenialGlob() bool { return r.Glob != "" && r.Effect.denies() }

// LateMatches walks the denials' globs again at and beneath a canonical path. It returns the matches to which the
// command has the access that the denial is meant to take away.
func (p *Policy) LateMatches(top string) ([]LateMatch, error) {
	globs := slices.DeleteFunc(slices.Clone(p.rules), func(rule Rule) bool { return !rule.isDenialGlob() })
	r := resolver{Policy: p, host: host{}}
	matches, err := r.match(globs, top)
	var late []LateMatch
	for _, m := range matches {
		if m.err == nil && fsutil.Within(m.path, top) && p.escapes(m) {
			late = append(late, LateMatch{m.path, *m.rule})
		}
	}
	return late, err
}

// escapes reports whether the command has the access that a denial is meant to take away.
func (p *Policy) escapes(denial match) bool {
	var known node
	if n := p.nodes[denial.path]; n != nil {
		known = *n
	}
	// A path that was matched at the start may be open on purpose, by a grant that the denial yields to.
	if denial.rule.Effect == DenyRead {
		return known.denyRead == nil && p.accessAt(denial.path).read
	}
	return known.denyWrite == nil && p.accessAt(denial.path).write
}
