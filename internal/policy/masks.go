package policy

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/profiles"
)

// This file serves the secrets that are a part of some text, which the command
// gets with the stand-in in the value's place.

// valueIn returns the secret that text is or holds. source says where text is from.
func valueIn(text string, s profiles.Secret, origin profiles.Origin, source string) (string, error) {
	if s.Extract.Value == "" || text == "" || len(text) > maxSecretSize {
		return checkValue(text, origin, source)
	}
	pattern, err := extractor(s)
	if err != nil {
		return "", err
	}
	matches := pattern.FindAllStringSubmatch(text, -1)
	if len(matches) == 0 {
		return "", s.Extract.Origin.Errorf("it finds nothing in %s; correct it", source)
	}
	for _, match := range matches {
		if match[1] != matches[0][1] {
			return "", s.Extract.Origin.Errorf("it finds several different values in %s, and only one can be masked; deny it instead, or split it", source)
		}
	}
	return checkValue(matches[0][1], origin, source)
}

func extractor(s profiles.Secret) (*regexp.Regexp, error) {
	pattern, err := regexp.Compile(s.Extract.Value)
	if err != nil {
		return nil, s.Extract.Origin.Errorf("%w; write it in RE2's syntax, which has no look-around", err)
	} else if pattern.NumSubexp() == 0 {
		return nil, s.Extract.Origin.Errorf("the pattern has no group; put ( and ) around the secret")
	}
	return pattern, nil
}

func checkMask(s profiles.Secret) (err error) {
	if s.MaskFile.On && s.FromFile.Value == "" {
		return s.MaskFile.Origin.Errorf("there is no file to mask; give the secret a from_file, or remove this")
	} else if s.Extract.Value != "" {
		_, err = extractor(s)
	}
	return err
}

// masked hides every secret in the source of s, since one file or variable may hold several.
func (p *Policy) masked(text string, s profiles.Secret) (string, bool) {
	standIns, byValue := p.Inspection.StandIns(), map[string]string{}
	for _, each := range p.source.profile.Secrets {
		value, err := p.secretValue(each)
		// From the very text that is masked, since a file may change between two readings.
		if each.FromFile.Value == s.FromFile.Value && each.FromEnv.Value == s.FromEnv.Value {
			value, err = valueIn(text, each, each.Origin, "")
		}
		if err != nil {
			return "", false // the run will not start
		} else if byValue[value] == "" || each.Name == s.Name {
			byValue[value] = standIns[each.Name]
		}
	}
	// The longest first, or a shorter one at its start would leave the rest in view.
	var pairs []string
	for _, value := range slices.SortedFunc(maps.Keys(byValue), func(a, b string) int { return len(b) - len(a) }) {
		pairs = append(pairs, value, byValue[value])
	}
	return strings.NewReplacer(pairs...).Replace(text), true
}

func (r *resolver) maskedFiles(p *Policy) (files []mount.File) {
	denials, _ := r.secretFiles() // they have been resolved once
	for _, s := range r.profile.Secrets {
		if !s.MaskFile.On {
			continue
		}
		path := denials[s.Name].Path
		text, _ := readSecretFile(path, p.Files)
		// A link that exists inside goes on leading to the file. One that does not is replaced by it.
		if canonical, _ := p.Files.Outside(path); p.Files.Read(path).Path == canonical {
			path = canonical
		}
		if text, ok := p.masked(text, s); ok {
			files = append(files, mount.File{Path: path, Text: text, Masks: true})
		}
	}
	return files
}

// maskVariables gives back the text around each stand-in.
func (r *resolver) maskVariables(p *Policy) {
	for _, s := range r.profile.Secrets {
		if s.Extract.Value == "" || s.FromEnv.Value == "" {
			continue
		}
		if text, ok := p.masked(r.caller.Getenv(s.FromEnv.Value), s); ok {
			delete(p.set, s.Name)
			p.passed[s.Name] = Variable{Value: text, Passed: true}
		}
	}
}
