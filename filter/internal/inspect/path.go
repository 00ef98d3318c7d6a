package inspect

import (
	"encoding/hex"
	"slices"
	"strings"
)

// Servers disagree about what a path names, and the gateway cannot ask. So a
// path is passed on as it is, and judged in every way that one might read it.

// maxPathSize bounds the work of that.
const maxPathSize = 8 << 10

// A quirk is one step that some servers take before they route.
type quirk func(path string) string

// quirks are in the order in which a proxy and the server behind it might take them.
func quirks() []quirk {
	return []quirk{
		dropParameters, decodeAll, decodeAll, cutAtTerminator, backslashesToSlashes, dropParameters, mergeSlashes,
	}
}

// reading is a path as one kind of server sees it.
type reading struct {
	path string
	// steps made it from the path that was sent. A rule's path is put through the same steps.
	steps []quirk
}

func readings(path string) []reading {
	all := []reading{{path: decodeWithinSegments(path)}}
	for _, step := range quirks() {
		for _, earlier := range all {
			path := step(earlier.path)
			if !slices.ContainsFunc(all, func(known reading) bool { return known.path == path }) {
				all = append(all, reading{path, append(slices.Clip(earlier.steps), step)})
			}
		}
	}
	return all
}

// hasDotSegment reports whether the path has a . or .. segment. Servers resolve all
// of those, or some, or none, so it might name anything.
func (r reading) hasDotSegment() bool {
	for segment := range strings.SplitSeq(r.path, "/") {
		if name := strings.TrimSpace(segment); name == "." || name == ".." {
			return true
		}
	}
	return false
}

// decodeWithinSegments leaves the escapes whose decoding could change the segments.
func decodeWithinSegments(path string) string { return decodeExcept(path, "/%") }

func decodeAll(path string) string { return decodeExcept(path, "") }

// decodeExcept leaves a stray % as it is, as lenient servers do.
func decodeExcept(path, kept string) string {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(path, "%")
		out.WriteString(before)
		if !found {
			return out.String()
		}
		char, err := hex.DecodeString(after[:min(2, len(after))])
		switch {
		case err != nil || len(char) == 0:
			out.WriteByte('%')
			path = after
		case strings.IndexByte(kept, char[0]) >= 0:
			out.WriteString("%" + strings.ToUpper(after[:2]))
			path = after[2:]
		default:
			out.Write(char)
			path = after[2:]
		}
	}
}

// dropParameters reads "/..;x/a" as "/../a", as Java's servers do.
func dropParameters(path string) string {
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		segments[i], _, _ = strings.Cut(segment, ";")
	}
	return strings.Join(segments, "/")
}

// cutAtTerminator is what happens when a decoded path is parsed again, or reaches C.
func cutAtTerminator(path string) string {
	if i := strings.IndexAny(path, "?#\x00"); i >= 0 {
		return path[:i]
	}
	return path
}

func backslashesToSlashes(path string) string { return strings.ReplaceAll(path, `\`, "/") }

func mergeSlashes(path string) string {
	for strings.Contains(path, "//") {
		path = strings.ReplaceAll(path, "//", "/")
	}
	return path
}
