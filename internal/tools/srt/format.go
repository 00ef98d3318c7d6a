package srt

import (
	"bytes"
	"encoding/json"
	"iter"
	"slices"
	"sync"

	"github.com/carrel-sandbox/carrel/internal/caller"
	"github.com/carrel-sandbox/carrel/profiles"
)

// This file tells settings from a profile that is written in JSON. The two share
// the names of three sections, and no other key.

// entry is a key of the top level, or of one of those sections.
type entry struct {
	section, key string
	at           profiles.Origin
	ofSrt        bool
}

func entries(root node) iter.Seq[entry] {
	t := newTranslation(&profiles.Profile{}, caller.Caller{}, nil)
	top := t.topKeys()
	sections := map[string]keys{"network": t.networkKeys(), "filesystem": t.filesystemKeys(), "git": t.gitKeys()}
	return func(yield func(entry) bool) {
		for name, value := range root.all {
			if sections[name] == nil {
				if !yield(entry{"", name, value.at, top[name] != nil}) {
					return
				}
				continue
			}
			for key, inner := range value.all {
				if !yield(entry{name, key, inner.at, sections[name][key] != nil}) {
					return
				}
			}
		}
	}
}

func hasKeyOfSrt(root node) bool {
	for e := range entries(root) {
		if e.ofSrt {
			return true
		}
	}
	return false
}

type schema struct{ Properties map[string]schema }

// keyOfProfile finds a key that only a profile can have.
func keyOfProfile(root node) (profiles.Origin, bool) {
	top := sync.OnceValue(func() (s schema) {
		_ = json.Unmarshal([]byte(profiles.JSONSchema()), &s) // it is compiled in
		return s
	})
	hasOwnEnv := isClaudeCode(root)
	for e := range entries(root) {
		if e.ofSrt || e.key == "env" && hasOwnEnv {
			continue
		}
		within := top()
		if e.section != "" {
			within = within.Properties[e.section]
		}
		if _, isKey := within.Properties[e.key]; isKey {
			return e.at, true
		}
	}
	return profiles.Origin{}, false
}

// errorIfSettings returns the parser's error only if the file has a key that is typical of
// settings. Any other file may be a profile in YAML's flow style.
func errorIfSettings(data []byte, err error) error {
	typical := []string{`"allowedDomains"`, `"allowWrite"`, `"denyRead"`, `"permissions"`}
	if slices.ContainsFunc(typical, func(key string) bool { return bytes.Contains(data, []byte(key)) }) {
		return err
	}
	return nil
}
