// Package gitconfig generates the config file that git reads inside a sandbox, in place of the system's.
//
// The caller's own files stay outside, because they hold credential helpers and URLs with tokens. Only listed
// settings are copied from them. git is not run for this: that would slow every start.
package gitconfig

import (
	"fmt"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/caller"
	"github.com/carrel-sandbox/carrel/internal/workspace/git"
	"github.com/carrel-sandbox/carrel/internal/workspace/private"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/profiles"
)

// Request is what the file is generated from.
type Request struct {
	Profile profiles.Git
	// Config is what the profile itself sets.
	Config []profiles.Pair
	Caller caller.Caller
	// Home is the caller's home folder. Workdir is where the command starts, which decides each includeIf.
	Home, Workdir string
	Files         *mount.Policy
	// Hidden are the denied paths that lie in grants.
	Hidden []string
	// Getenv reads the command's environment.
	Getenv func(name string) string
}

// Result is the generated files, and what the user should know about them. Without files, git needs no variable.
type Result struct {
	Files    []mount.File
	Warnings []string
}

// generator collects a Result.
type generator struct {
	Request
	result Result
	// users are all the settings of the user's and the system's files, and own those of the profile.
	users settings
	own   settings
	// copied are those of the caller's that go inside.
	copied settings
}

// Generate returns the files for a profile's git keys.
func Generate(request Request) (Result, error) {
	profile := request.Profile
	if !profile.Identity.On && !profile.Settings.On && len(request.Config) == 0 {
		return Result{}, nil
	}
	g := generator{Request: request}
	if err := g.parseOwn(); err != nil {
		return Result{}, err
	}
	if profile.Identity.On || profile.Settings.On {
		g.users = readUsers(request)
	} else if request.Files.Read(systemConfig).Allowed {
		// The generated file takes the place of one that the profile grants.
		g.set("include.path", systemConfig)
	}
	if profile.Identity.On {
		g.copyIf(isIdentity)
	}
	if profile.Settings.On {
		g.copyIf(changesWhatIsRecorded)
		patterns, isCopy := g.copyPatterns("core.excludesfile", "ignore")
		if isCopy {
			g.ignoreHidden(patterns)
		}
		g.copyPatterns("core.attributesfile", "attributes")
		g.copyDrivers()
		g.copySigning()
	}
	// The profile's come last, since for most keys git takes the last value.
	g.addFile(private.GitConfig, slices.Concat(g.copied, g.own).text())
	return g.result, nil
}

func (g *generator) parseOwn() error {
	for _, pair := range g.Config {
		key, ok := parseKey(pair.Name)
		if !ok {
			return pair.Origin.Errorf("git has no such key; write SECTION.NAME or SECTION.SUBSECTION.NAME, " +
				"such as pull.rebase")
		}
		if strings.ContainsRune(pair.Value, 0) {
			return pair.Origin.Errorf("the value holds a NUL character; remove it")
		}
		if git.IsTrue(g.Getenv("GIT_CONFIG_NOSYSTEM")) || g.Getenv("GIT_CONFIG_SYSTEM") != "" {
			return pair.Origin.Errorf("git would not read this while the command has GIT_CONFIG_NOSYSTEM or " +
				"GIT_CONFIG_SYSTEM; remove that from env.set, or add it to env.deny")
		}
		g.own = append(g.own, setting{Key: key, value: pair.Value})
	}
	return nil
}

func (g *generator) copyIf(wanted func(name string) bool) {
	for _, s := range g.users {
		if wanted(s.name()) {
			g.copied = append(g.copied, s)
		}
	}
}

func (g *generator) set(name, value string) {
	key, _ := parseKey(name)
	g.copied = append(g.copied, setting{Key: key, value: value})
}

func (g *generator) addFile(name, text string) {
	g.result.Files = append(g.result.Files, mount.File{Path: private.OwnFolder + name, Text: text})
}

func (g *generator) warn(format string, args ...any) {
	g.result.Warnings = append(g.result.Warnings, fmt.Sprintf(format, args...))
}

func isIdentity(name string) bool {
	switch name {
	case "user.name", "user.email", "author.name", "author.email", "committer.name", "committer.email",
		"init.defaultbranch":
		return true
	}
	return false
}

// changesWhatIsRecorded lists the plain settings that decide the contents of files, commits and branches. None of
// them names a program, a path or a URL.
func changesWhatIsRecorded(name string) bool {
	switch name {
	case "core.autocrlf", "core.eol", "core.safecrlf", "core.checkroundtripencoding",
		"core.filemode", "core.symlinks", "core.ignorecase", "core.precomposeunicode",
		"core.whitespace", "apply.whitespace", "apply.ignorewhitespace",
		"core.commentchar", "core.commentstring", "commit.cleanup", "i18n.commitencoding", "user.useconfigonly",
		"init.defaultobjectformat", "init.defaultrefformat",
		"merge.ff", "merge.log", "merge.renormalize", "merge.conflictstyle", "pull.ff", "pull.rebase",
		"rebase.autosquash", "rebase.autostash", "rebase.updaterefs", "rebase.rebasemerges",
		"branch.autosetupmerge", "branch.autosetuprebase", "push.default", "push.autosetupremote", "push.followtags":
		return true
	}
	return false
}
