package srt

import (
	"path"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/profiles"
)

// paths decodes a list of srt's paths into rules like kind.
func (t *translation) paths(into *[]profiles.Path, kind profiles.Path) decoder {
	return list(func(n node) error {
		var written profiles.Text
		var literal profiles.Switch
		decode := set(&written)
		if n.isObject() {
			decode = strict(keys{"path": decode, "literal": boolean(&literal)})
		}
		if err := decode(n); err != nil {
			return err
		}
		if n.isObject() && (!literal.On || written.Value == "") {
			return n.at.Errorf(`write a path, or {"path": PATH, "literal": true}`)
		}
		written.Origin = n.at
		if literal.On {
			*into = append(*into, rule(kind, asLiteral(written.Value), n.at))
			return nil
		}
		return t.addPath(into, kind, written)
	})
}

// grants leaves out /dev and /proc, as srt does. The sandbox has its own.
func (t *translation) grants(into *[]profiles.Path) decoder {
	return func(n node) error {
		var granted []profiles.Path
		err := t.paths(&granted, profiles.Path{})(n)
		for _, grant := range granted {
			if clean := path.Clean(grant.Path); fsutil.Within(clean, "/dev") || fsutil.Within(clean, "/proc") {
				t.note(grant.Origin, "the sandbox has a /dev and a /proc of its own, so "+grant.Path+" is left out")
			} else {
				*into = append(*into, grant)
			}
		}
		return err
	}
}

// rule is optional, since srt takes any path whether or not it exists.
func rule(kind profiles.Path, path string, at profiles.Origin) profiles.Path {
	kind.Path, kind.Optional, kind.Origin = path, true, at
	return kind
}

// maxDoubleStars bounds the globs that expandDoubleStars makes, whose number doubles with each **.
const maxDoubleStars = 4

// addPath adds a rule for each way in which srt reads a path.
func (t *translation) addPath(into *[]profiles.Path, kind profiles.Path, written profiles.Text) error {
	if strings.HasPrefix(written.Value, "$") || strings.Contains(written.Value, "${") {
		t.warn(written.Origin, "%s is taken as it is written, for these settings know no variables; "+
			"write ~ or the full path", written.Value)
	}
	readings := []string{asLiteral(written.Value)}
	if strings.ContainsAny(written.Value, "*?[") {
		// A folder named "[WIP]" may be meant, with the wildcards beneath it.
		readings = slices.Compact([]string{asGlob(written.Value, true), asGlob(written.Value, false)})
		if !strings.ContainsAny(written.Value, `*?{}\`) && readings[0] == withoutExpansion(written.Value) {
			readings = readings[:1] // a profile's path counts as it is written too
		}
	}
	for _, reading := range readings {
		globs := expandDoubleStars(reading)
		if globs == nil {
			return written.Origin.Errorf("%s has ** against other text more than %d times; put it between slashes",
				written.Value, maxDoubleStars)
		}
		for _, glob := range globs {
			*into = append(*into, rule(kind, glob, written.Origin))
		}
	}
	return nil
}

// withoutExpansion keeps a profile from reading a variable, or another user's home, into a path.
func withoutExpansion(path string) string {
	if strings.HasPrefix(path, "$") || strings.HasPrefix(path, "~") && !fsutil.Within(path, "~") {
		return "./" + path
	}
	return path
}

// asLiteral escapes a path so that a profile takes it for that one name.
func asLiteral(path string) string {
	if strings.ContainsAny(path, "*?[{") {
		path = fsutil.EscapeGlob(path)
	}
	return withoutExpansion(path)
}

// asGlob rewrites one of srt's globs as a profile's. srt has no braces and no escapes, and takes
// brackets that form no character class for text. If sets is false, all brackets are text.
func asGlob(pattern string, sets bool) string {
	var glob strings.Builder
	for rest := pattern; rest != ""; {
		members, after, closed := strings.Cut(rest[1:], "]")
		switch c := rest[0]; {
		case c == '[' && sets && closed && isSet(members):
			glob.WriteString("[" + strings.NewReplacer(`\`, `\\`, "!", `\!`).Replace(members) + "]")
			rest = after
			continue
		case strings.IndexByte(`[]{}\`, c) >= 0:
			glob.WriteByte('\\')
		}
		glob.WriteByte(rest[0])
		rest = rest[1:]
	}
	return withoutExpansion(glob.String())
}

func isSet(members string) bool {
	runes := []rune(strings.TrimPrefix(members, "^"))
	for i := 1; i < len(runes)-1; i++ {
		if runes[i] == '-' && runes[i-1] > runes[i+1] {
			return false
		}
	}
	return len(runes) > 0 && !strings.ContainsAny(members, "/{")
}

// expandDoubleStars rewrites a ** that stands against other text. In srt it crosses folders,
// so that "**.pem" is both "*.pem" and "*/**/*.pem". It returns nil if there are too many.
func expandDoubleStars(glob string) []string {
	globs := []string{""}
	doubleStars := 0
	for i, segment := range strings.Split(glob, "/") {
		parts := strings.Split(segment, "**")
		if segment == "**" {
			parts = []string{segment}
		}
		doubleStars += len(parts) - 1
		if doubleStars > maxDoubleStars {
			return nil
		}
		for j, part := range parts {
			joints := []string{"*", "*/**/*"}
			if j == 0 {
				joints = []string{strings.Repeat("/", min(i, 1))}
			}
			var longer []string
			for _, start := range globs {
				for _, joint := range joints {
					longer = append(longer, start+joint+part)
				}
			}
			globs = longer
		}
	}
	return globs
}
