// Package environ decides which variables a command gets.
package environ

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/profiles"
)

// Environment is the command's variables, by name.
type Environment map[string]Variable

// Variable is one of the command's variables.
type Variable struct {
	Value string
	// Passed means that the profile let it through, so it may be a token and must not be shown.
	Passed bool
}

// List gives the variables in the form that exec takes.
func (e Environment) List() []string {
	list := make([]string, 0, len(e))
	for _, name := range slices.Sorted(maps.Keys(e)) {
		list = append(list, name+"="+e[name].Value)
	}
	return list
}

// Selection is the part of the environment that does not depend on the backend.
type Selection struct {
	// Inherited are those of the caller's variables that the command gets.
	Inherited Environment
	// Set are those of env.set.
	Set map[string]string
}

// Select applies a profile's rules to the caller's variables.
func Select(rules profiles.Env, callers map[string]string) (Selection, error) {
	if err := check(rules); err != nil {
		return Selection{}, err
	}
	s := Selection{Inherited: Environment{}, Set: map[string]string{}}
	for name, value := range callers {
		switch {
		case matchesAny(rules.Deny, name):
		case isHarmless(name):
			s.Inherited[name] = Variable{Value: value}
		case matchesAny(rules.Pass, name):
			s.Inherited[name] = Variable{Value: value, Passed: true}
		}
	}
	for _, set := range rules.Set {
		s.Set[set.Name] = set.Value
	}
	return s, nil
}

// With adds carrel's own variables. They lose to env.set, but win over a pattern in env.pass, so that "*" cannot
// bring in the password of the caller's proxy.
func (s Selection) With(own map[string]string) Environment {
	env := maps.Clone(s.Inherited)
	for name, value := range own {
		env[name] = Variable{Value: value}
	}
	for name, value := range s.Set {
		env[name] = Variable{Value: value}
	}
	return env
}

func check(rules profiles.Env) error {
	for _, pattern := range slices.Concat(rules.Pass, rules.Deny) {
		if _, err := path.Match(pattern.Value, ""); err != nil || strings.Contains(pattern.Value, "=") {
			return pattern.Origin.Errorf(
				"this is not a variable's name or a pattern such as NODE_*; give values under env.set")
		}
	}
	for _, pass := range rules.Pass {
		if IsOwn(pass.Value) {
			return pass.Origin.Errorf(
				"carrel sets %s itself; remove it here, or give it a value under env.set", pass.Value)
		}
	}
	for _, set := range rules.Set {
		if !IsName(set.Name) || strings.Contains(set.Value, "\x00") {
			return set.Origin.Errorf("a variable needs a name without =, and cannot hold a NUL")
		}
	}
	return nil
}

// IsDenied reports whether env.deny names a variable.
func IsDenied(rules profiles.Env, name string) bool { return matchesAny(rules.Deny, name) }

// IsName reports whether a variable can have this name.
func IsName(name string) bool { return name != "" && !strings.ContainsAny(name, "=\x00") }

// isHarmless is true of the variables that a command gets without a rule.
func isHarmless(name string) bool {
	switch name {
	case "USER", "LOGNAME", "SHELL", "TERM", "COLORTERM", "TZ", "LANG":
		return true
	}
	return strings.HasPrefix(name, "LC_")
}

func matchesAny(patterns []profiles.Text, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern profiles.Text) bool {
		matched, _ := path.Match(pattern.Value, name) // check has refused a bad pattern
		return matched
	})
}

// Own returns the variables that carrel sets in every sandbox, apart from HOME and PATH.
func Own(agent, temporary, proxy string) map[string]string {
	own := map[string]string{"TMPDIR": temporary, "SANDBOX_RUNTIME": "1", "CARREL": agent}
	setBothCases := func(name, value string) {
		own[name] = value
		own[strings.ToLower(name)] = value
	}
	setBothCases("HTTP_PROXY", proxy)
	setBothCases("HTTPS_PROXY", proxy)
	// Not a SOCKS address, which would break httpx and gRPC.
	setBothCases("ALL_PROXY", proxy)
	// No private ranges, since clients would then bypass the proxy for allowed hosts.
	setBothCases("NO_PROXY", "localhost,127.0.0.1,::1")
	return own
}

// IsOwn reports whether Own sets a variable.
func IsOwn(name string) bool {
	_, isOwn := Own("", "", "")[name]
	return isOwn
}
