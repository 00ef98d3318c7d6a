// Package secrets reads the credentials that a command may use but never see, and keeps their values out of its
// files and variables. The gateway swaps each placeholder for the value.
package secrets

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/carrel-sandbox/carrel/internal/policy/environ"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/profiles"
)

// Source is a secret, and where its value comes from.
type Source struct {
	profiles.Secret
	// Path is from_file made absolute, or empty.
	Path string
	// Variable is the caller's value of from_env.
	Variable string
}

// Sources are all the secrets of one sandbox.
type Sources []Source

// Check finds the mistakes in a secret's settings. The value need not be there, so that a profile can be explained
// without it.
func Check(s profiles.Secret, env profiles.Env) error {
	switch {
	case !environ.IsName(s.Name):
		return s.Origin.Errorf("a variable needs a name without =")
	case environ.IsOwn(s.Name) || s.Name == "HOME" || s.Name == "PATH":
		return s.Origin.Errorf("carrel sets %s itself; choose another name", s.Name)
	case (s.FromEnv.Value == "") == (s.FromFile.Value == ""):
		return s.Origin.Errorf("give it either from_env or from_file")
	case s.MaskFile.On && s.FromFile.Value == "":
		return s.MaskFile.Origin.Errorf("there is no file to mask; give the secret a from_file, or remove this")
	}
	for _, set := range env.Set {
		if set.Name == s.Name {
			return set.Origin.Errorf("%s is a secret, so it holds a placeholder; remove it here", s.Name)
		}
	}
	if s.Extract.Value == "" {
		return nil
	}
	_, err := compileExtract(s)
	return err
}

// inFiles returns the sources that are files.
func (all Sources) inFiles() Sources {
	return slices.DeleteFunc(slices.Clone(all), func(s Source) bool { return s.Path == "" })
}

// Denials returns the rules that keep the secrets' files unreadable.
//
// A folder that holds only secrets is denied whole, unless it is one of the needed paths. A mount on the folder
// stays when the host replaces a file in it, and it covers the new file's temporary name too.
func (all Sources) Denials(needed []string) []mount.Rule {
	var rules []mount.Rule
	for _, s := range all.inFiles() {
		rule := mount.Rule{Effect: mount.DenyRead, Path: s.Path, Final: true, Origin: s.FromFile.Origin}
		rules = append(rules, rule)
		rule.Path, _ = filepath.Split(s.Path)
		if all.areAloneIn(rule.Path) && !isAnyOf(rule.Path, needed) {
			rules = append(rules, rule)
		}
	}
	return rules
}

// areAloneIn reports whether every entry of a folder is a secret's file. The folder ends in a slash.
func (all Sources) areAloneIn(folder string) bool {
	opened, err := os.OpenFile(folder, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return false
	}
	defer opened.Close()
	names, err := opened.Readdirnames(len(all) + 1)
	if err != nil {
		return false
	}
	for _, name := range names {
		if !slices.ContainsFunc(all, func(s Source) bool { return s.Path == folder+name }) {
			return false
		}
	}
	return true
}

// isAnyOf reports whether a path leads to the same file as one of the others.
func isAnyOf(path string, others []string) bool {
	info, _ := os.Stat(path) // nil is the same as no file
	return slices.ContainsFunc(others, func(other string) bool {
		otherInfo, _ := os.Stat(other)
		return os.SameFile(info, otherInfo)
	})
}

// Locate returns the canonical paths of the secrets' files. It refuses a path through a symlink that the agent could
// point at some other file of the host's.
func (all Sources) Locate(files *mount.Policy) ([]string, error) {
	var paths []string
	for _, s := range all.inFiles() {
		canonical, err := files.Outside(s.Path)
		if err != nil {
			return nil, s.FromFile.Origin.Errorf("%w", err)
		}
		paths = append(paths, canonical)
	}
	return paths, nil
}

// Value returns the current value of the secret with that name. A file is read again at each call.
func (all Sources) Value(name string, files *mount.Policy) (string, error) {
	s := all[slices.IndexFunc(all, func(s Source) bool { return s.Name == name })]
	if s.Path == "" {
		return valueIn(s.Variable, s.Secret, s.FromEnv.Origin, describeVariable(s.FromEnv.Value))
	}
	text, err := readFile(s.Path, files)
	if err != nil {
		return "", s.FromFile.Origin.Errorf("cannot read %s: %w", s.Path, err)
	}
	return valueIn(text, s.Secret, s.FromFile.Origin, s.Path)
}

// describeVariable does not quote a name that may be the token itself, written under the wrong key.
func describeVariable(name string) string {
	if name != strings.ToUpper(name) || strings.ContainsAny(name, "-.+/=") {
		return "the variable that it names"
	}
	return "$" + name
}
