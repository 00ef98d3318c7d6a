package git

import "strings"

// Glob turns one of git's patterns into doublestar's. git knows no {a,b}, and its "a/**" does not match "a" itself.
func Glob(pattern string) string {
	glob := strings.NewReplacer(`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, `{`, `\{`, `}`, `\}`).Replace(pattern)
	if strings.HasSuffix(glob, "/**") {
		glob += "/*"
	}
	return glob
}
