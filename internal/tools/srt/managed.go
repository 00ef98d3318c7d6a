package srt

import (
	"path/filepath"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/carrel-sandbox/carrel/internal/jsontree"
	"github.com/carrel-sandbox/carrel/profiles"
)

// This file gives a company's managed Claude Code settings the last word. What they overrule is taken out of the
// other files before those are translated, so nothing that follows from it stays either.

const (
	managedName     = "managed-settings.json"
	managedDropIns  = "managed-settings.d"
	managedOnLinux  = "/etc/claude-code"
	managedOnMacOS  = "/Library/Application Support/ClaudeCode"
	lockOfDomains   = "network.allowManagedDomainsOnly"
	lockOfReadPaths = "filesystem.allowManagedReadPathsOnly"
	lockOfRules     = "allowManagedPermissionRulesOnly"
)

// isManaged goes by a file's path, so that a copy of the company's file counts too.
func isManaged(file string) bool {
	folder := filepath.Dir(file)
	return filepath.Base(file) == managedName || filepath.Base(folder) == managedDropIns ||
		strings.HasSuffix(folder, managedOnLinux)
}

// managed holds the single values of the managed files, by settingName.
type managed map[string]node

// settingName gives one name to the places in which a key can stand.
func settingName(n node) string {
	name := strings.TrimPrefix(n.at.Key, "sandbox.")
	if name == "allowAllUnixSockets" {
		return "network." + name
	}
	return name
}

func (m managed) add(object node) {
	for _, value := range object.all {
		if value.isObject() {
			m.add(value)
		} else if !value.isList() && !value.isNull() {
			m[settingName(value)] = value
		}
	}
}

func (m managed) locks(key string) bool {
	lock, isSet := m[key]
	return isSet && !lock.isOff()
}

// lockOn returns the key by which only the managed files may give a setting, or "".
func (m managed) lockOn(name string) string {
	lock := ""
	switch name {
	case "network.allowedDomains", "network.allowRead", "network.allowWrite", "network.allowLocalPorts",
		"network.askWrite":
		lock = lockOfDomains
	case "filesystem.allowRead", "filesystem.disabled", "filesystem.default":
		lock = lockOfReadPaths
	}
	if !m.locks(lock) {
		return ""
	}
	return lock
}

// lockOnRule is lockOn for an entry of permissions.allow.
func (m managed) lockOnRule(rule string) string {
	tool, _, _ := strings.Cut(rule, "(")
	tool = strings.TrimSpace(tool)
	switch {
	case m.locks(lockOfRules):
		return lockOfRules
	case m.locks(lockOfDomains) && tool == "WebFetch":
		return lockOfDomains
	case m.locks(lockOfReadPaths) && tool == "Read":
		return lockOfReadPaths
	}
	return ""
}

// overrule removes what the managed files decide from an object of another file. Denials always stay.
func (t *translation) overrule(object node) {
	for _, value := range object.all {
		name := settingName(value)
		fixed, isFixed := t.managed[name]
		switch lock := t.managed.lockOn(name); {
		case value.isObject():
			t.overrule(value)
		case name == "permissions.allow" && value.isList():
			t.overruleRules(value)
		case lock != "" && !value.isOff():
			t.drop(value, t.managed[lock].at)
		case isFixed && !value.isList() && !value.isNull() && value.value.Value != fixed.value.Value:
			t.drop(value, fixed.at)
		}
	}
}

func (t *translation) overruleRules(rules node) {
	var lock string
	rules.value.Content = slices.DeleteFunc(rules.value.Content, func(rule *yaml.Node) bool {
		on := t.managed.lockOnRule(rule.Value)
		if on != "" {
			lock = on
		}
		return on != ""
	})
	if lock != "" {
		t.warn(rules.at, "rules here have no effect, because of %s", t.managed[lock].at)
	}
}

// drop makes a value null, which stands for a missing key.
func (t *translation) drop(value node, because profiles.Origin) {
	t.warn(value.at, "this has no effect, because of %s", because)
	*value.value = yaml.Node{Kind: yaml.ScalarNode, Tag: jsontree.Null}
}

// lock is the decoder of the keys that keep a list to the managed files. managed.add has read their values.
func (t *translation) lock(n node) error {
	var lock profiles.Switch
	if err := boolean(&lock)(n); err != nil {
		return err
	}
	if lock.On && !isManaged(t.absolute(n.at.File)) && !t.managed.locks(settingName(n)) {
		t.warn(n.at, "this has an effect only in %s", managedName)
	}
	return nil
}
