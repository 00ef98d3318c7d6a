package inspect

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// The words that stand for several methods.
const (
	anyMethod = "*"
	reads     = "READ"
	writes    = "WRITE"
)

// Pattern is a set of requests, written "METHOD /PATH".
type Pattern struct {
	methods []string
	glob    string
	// readings are those of glob.
	readings []reading
}

// ParsePattern reads the two words of a rule. Methods are separated by commas.
func ParsePattern(methods, glob string) (Pattern, error) {
	p := Pattern{
		methods:  strings.Split(strings.ToUpper(methods), ","),
		glob:     decodeWithinSegments(glob),
		readings: readings(glob),
	}
	for _, method := range p.methods {
		if method != anyMethod && (method == "" || strings.Trim(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_") != "") {
			return p, fmt.Errorf("%q is not a method; write one such as GET, or *, READ or WRITE", method)
		}
	}
	return p, checkGlob(glob)
}

func checkGlob(glob string) error {
	specials := func(text string) (n int) {
		for _, char := range []string{"*", "[", "]", "{", "}", ","} {
			n += strings.Count(text, char)
		}
		return n
	}
	decoded := decodeAll(decodeAll(glob))
	switch {
	case !strings.HasPrefix(glob, "/"):
		return errors.New("a path starts with a slash; write /** for every path")
	case strings.ContainsAny(decoded, "?#"):
		return errors.New("a rule sees only the path; leave the query out")
	case strings.ContainsAny(decoded, "\\\x00") || specials(decoded) != specials(glob):
		return errors.New("a path cannot hold a backslash, or an escaped character of a glob; write * there")
	case !doublestar.ValidatePattern(decodeWithinSegments(glob)):
		return errors.New("a bracket or brace is not closed")
	case slices.ContainsFunc(readings(glob), reading.hasDotSegment):
		return errors.New("write the path without dot segments")
	}
	return nil
}

func (p Pattern) everyPath() bool { return p.glob == "/**" }

func (p Pattern) globFor(r reading) string {
	glob := p.glob
	for _, step := range r.steps {
		glob = step(glob)
	}
	return glob
}

func (p Pattern) hasMethod(method string, isRead bool) bool {
	return slices.ContainsFunc(p.methods, func(m string) bool {
		if m == reads || m == writes {
			return isRead == (m == reads)
		}
		return m == anyMethod || m == method
	})
}

// Covers reports whether the request is in the set however the server reads it.
func (p Pattern) Covers(r Request) bool {
	for _, method := range r.methods {
		if !p.hasMethod(method, r.isRead(method)) {
			return false
		}
	}
	return p.everyPath() || !slices.ContainsFunc(r.readings, func(as reading) bool {
		return as.hasDotSegment() || !doublestar.MatchUnvalidated(p.globFor(as), as.path)
	})
}

// Touches reports whether some server might take the request for one of the set.
// Many pay no heed to letter case, to a final slash, or to the body of a GET.
func (p Pattern) Touches(r Request) bool {
	return slices.ContainsFunc(r.methods, func(method string) bool { return p.touchesMethod(r, method) }) &&
		slices.ContainsFunc(r.readings, p.touchesPath)
}

func (p Pattern) touchesMethod(r Request, method string) bool {
	upper := strings.ToUpper(method)
	looksLikeRead := upper == http.MethodGet || upper == http.MethodHead
	return p.hasMethod(upper, r.isRead(method)) || p.hasMethod(upper, looksLikeRead)
}

func (p Pattern) touchesPath(as reading) bool {
	fold := func(path string) string { return strings.ToLower(strings.TrimRight(path, "/")) }
	// A server that reads the rule's /a%2fb as /a/b serves the same thing by both.
	return as.hasDotSegment() || slices.ContainsFunc(p.readings, func(rule reading) bool {
		glob := fold(rule.path)
		return doublestar.MatchUnvalidated(glob, fold(as.path)) ||
			doublestar.MatchUnvalidated(glob, strings.ToLower(as.path))
	})
}
