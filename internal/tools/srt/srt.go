// Package srt translates the settings of srt (@anthropic-ai/sandbox-runtime) into
// profiles. It enforces nothing. Each rule keeps the file, line and key that it came from.
//
// No key that would tighten the sandbox is dropped: one that a profile cannot
// express is an error.
package srt

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/caller"
	"github.com/carrel-sandbox/carrel/internal/workspace/git"
	"github.com/carrel-sandbox/carrel/profiles"
)

// Version is the release of srt whose settings are known.
const Version = "0.0.84"

// asInSrt is the origin of what srt does by default.
var asInSrt = profiles.Origin{Key: "as in srt"}

const usualSearchDepth = "3"

func newTranslation(into *profiles.Profile, who caller.Caller, notes *Notes) *translation {
	return &translation{profile: into, caller: who, Notes: notes, managed: managed{}}
}

// absolute starts a relative path at the caller's working directory.
func (t *translation) absolute(path string) string {
	absolute, _ := t.caller.Abs(path) // without a working directory, nothing is found
	return absolute
}

// readFiles merges files in Claude Code's order of priority.
func (t *translation) readFiles(names []string) error {
	var roots []node
	for _, name := range slices.SortedStableFunc(slices.Values(names), t.byPriority) {
		root, err := parseFile(name)
		if err != nil {
			return err
		}
		if isManaged(t.absolute(name)) {
			t.managed.add(root)
		}
		roots = append(roots, root)
	}
	for _, root := range roots {
		if err := t.read(root); err != nil {
			return err
		}
	}
	return nil
}

func parseFile(name string) (node, error) {
	data, err := readBounded(name)
	if errors.Is(err, os.ErrNotExist) {
		return node{}, missingError(name)
	}
	if err != nil {
		return node{}, fmt.Errorf("%s could not be read: %w", name, errors.Unwrap(err))
	}
	root, err := parse(data, profiles.Origin{File: name})
	if err != nil {
		return node{}, err
	}
	if key, found := keyOfProfile(root); found {
		return node{}, key.Errorf("this is a key of carrel's profiles, and not of these settings; " +
			"use the file with `carrel run -p`, or remove the key")
	}
	return root, nil
}

// readBounded reads at most one byte more than parse accepts.
func readBounded(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxSize+1))
}

type missingError string

func (name missingError) Error() string { return string(name) + " does not exist" }

// dropUnavailable leaves out what this host cannot provide. srt ignores such settings,
// while a profile that had them would refuse to run.
func (t *translation) dropUnavailable() {
	t.dropUnsetCredentials()
	t.dropUnenforceableSockets()
}

// finish does what is the same whether reads are open or listed. gitSettings is the GIT_CONFIG_COUNT that the
// command inherits.
func (t *translation) finish(gitSettings int) error {
	files := &t.profile.Filesystem
	files.ProtectDepth = cmp.Or(files.ProtectDepth, profiles.Text{Value: usualSearchDepth, Origin: asInSrt})
	// srt mounts a placeholder where a protected name is missing.
	files.Quarantine = profiles.Switch{Set: true, On: true, Origin: asInSrt}
	if t.gitConfig.On {
		files.Unprotect = append(files.Unprotect, profiles.Text{Value: git.ConfigName, Origin: t.gitConfig.Origin})
	}
	t.trustRepositories(gitSettings)
	t.finishNetwork()
	t.finishRequests()
	t.leaveToProxy()
	t.finishAsking()
	return t.finishCredentials()
}

// trustRepositories sets git's safe.directory by variables, after the count settings that the environment has.
func (t *translation) trustRepositories(count int) {
	set := func(name, value string, at profiles.Origin) {
		t.profile.Env.Set = append(t.profile.Env.Set, profiles.Pair{Name: name, Value: value, Origin: at})
	}
	for _, folder := range t.safeDirectories {
		top := strings.TrimRight(folder.Value, "/")
		for _, value := range []string{cmp.Or(top, "/"), top + "/*"} {
			set("GIT_CONFIG_KEY_"+strconv.Itoa(count), "safe.directory", folder.Origin)
			set("GIT_CONFIG_VALUE_"+strconv.Itoa(count), value, folder.Origin)
			count++
		}
	}
	if len(t.safeDirectories) > 0 {
		set("GIT_CONFIG_COUNT", strconv.Itoa(count), t.safeDirectories[0].Origin)
	}
}
