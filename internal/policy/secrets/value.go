package secrets

import (
	"errors"
	"regexp"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/profiles"
)

const maxSize = 16 << 10

// readFile looks the path up again, since Kubernetes, for one, rotates a secret by changing a symlink.
func readFile(path string, files *mount.Policy) (string, error) {
	canonical, err := files.Outside(path)
	if err != nil {
		return "", err
	}
	if files.Read(canonical).Allowed {
		return "", errors.New("it now leads to a file that the command can read; keep it outside the grants")
	}
	text, err := fsutil.ReadNoFollow(canonical, maxSize+1)
	return string(text), err
}

// valueIn returns the secret that text is or contains. source says where text is from, for errors.
func valueIn(text string, s profiles.Secret, origin profiles.Origin, source string) (string, error) {
	if s.Extract.Value == "" || text == "" || len(text) > maxSize {
		return checkValue(text, origin, source)
	}
	pattern, err := compileExtract(s)
	if err != nil {
		return "", err
	}
	matches := pattern.FindAllStringSubmatch(text, -1)
	if len(matches) == 0 {
		return "", s.Extract.Origin.Errorf("it finds nothing in %s; correct it", source)
	}
	value := matches[0][1]
	for _, match := range matches {
		if match[1] != value {
			return "", s.Extract.Origin.Errorf("it finds several different values in %s, and only one can be masked; "+
				"deny it instead, or split it", source)
		}
	}
	return checkValue(value, origin, source)
}

func compileExtract(s profiles.Secret) (*regexp.Regexp, error) {
	pattern, err := regexp.Compile(s.Extract.Value)
	if err != nil {
		return nil, s.Extract.Origin.Errorf("%w; write it in RE2's syntax, which has no look-around", err)
	}
	if pattern.NumSubexp() == 0 {
		return nil, s.Extract.Origin.Errorf("the pattern has no group; put ( and ) around the secret")
	}
	return pattern, nil
}

func checkValue(text string, origin profiles.Origin, source string) (string, error) {
	value := strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	switch {
	case value == "":
		return "", origin.Errorf("%s has no value; put the secret there", source)
	case len(text) > maxSize:
		return "", origin.Errorf("%s holds more than 16 KiB; put only the secret there", source)
	case strings.ContainsFunc(value, func(c rune) bool { return c < ' ' || c == 0x7f }):
		return "", origin.Errorf("%s holds several lines or a control character, which no header can; "+
			"put only the secret there", source)
	}
	return value, nil
}
