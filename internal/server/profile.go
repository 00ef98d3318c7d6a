package server

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/profiles"
)

// profileParams are the parameters of sandbox.start that choose a profile and add to it.
type profileParams struct {
	Profile json.RawMessage `json:"profile"`
	Name    string          `json:"name"`
	Cwd     string          `json:"cwd"`
	Backend string          `json:"backend"`
	Weak    *bool           `json:"weak"`
	Draft   bool            `json:"draft"`
	Env     variables       `json:"env"`
	// With these, a client on this machine has the profile resolved as if it had run carrel itself.
	CallerDir string `json:"caller_dir"`
	callerParams
}

// callerParams add to the server's environment, or replace it. A profile reads it, and it says where drafts are kept.
type callerParams struct {
	CallerEnv  variables `json:"caller_env"`
	InheritEnv *bool     `json:"inherit_env"`
}

// variables are an object of names and values. A list of NAME=VALUE means the same.
type variables map[string]string

func (v *variables) UnmarshalJSON(data []byte) error {
	var entries []string
	if json.Unmarshal(data, &entries) != nil {
		return json.Unmarshal(data, (*map[string]string)(v))
	}
	*v = variables{}
	for _, entry := range entries {
		name, value, found := strings.Cut(entry, "=")
		if !found {
			return invalidParams("the variable %.40q has no value", entry)
		}
		(*v)[name] = value
	}
	return nil
}

func (v variables) list() (entries []string, err error) {
	for _, name := range slices.Sorted(maps.Keys(v)) {
		if name == "" || strings.Contains(name, "=") {
			return nil, invalidParams("%.40q is not the name of a variable", name)
		}
		entries = append(entries, name+"="+v[name])
	}
	return entries, nil
}

// load reads the profile, and applies the other parameters as `carrel start` does its flags.
func (p profileParams) load(options Options) (profile *profiles.Profile, loader profiles.Loader, warnings []string, err error) {
	loader.Dir = p.CallerDir
	loader.Env, err = p.environment()
	if err != nil {
		return nil, loader, nil, err
	}
	workdir := p.Cwd
	if p.CallerDir != "" && !filepath.IsAbs(workdir) {
		workdir = filepath.Join(p.CallerDir, workdir)
	}
	profile, warnings, err = options.LoadWithSettings(loader, p.read, workdir)
	if err != nil {
		return nil, loader, nil, err
	}
	p.applyTo(profile)
	return profile, loader, warnings, nil
}

func (p callerParams) environment() ([]string, error) {
	added, err := p.CallerEnv.list()
	if p.InheritEnv != nil && !*p.InheritEnv {
		return append([]string{}, added...), err // nil would stand for the server's
	}
	isReplaced := func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		_, found := p.CallerEnv[name]
		return found
	}
	return append(slices.DeleteFunc(os.Environ(), isReplaced), added...), err
}

func (p profileParams) read(loader profiles.Loader) (*profiles.Profile, error) {
	var one string
	var several []string
	switch {
	case p.Profile == nil || string(p.Profile) == "null":
		return loader.Load()
	case p.Profile[0] == '{':
		return loader.Parse(p.Profile)
	case json.Unmarshal(p.Profile, &one) == nil:
		return loader.Load(one)
	case json.Unmarshal(p.Profile, &several) == nil:
		return loader.Load(several...)
	}
	return nil, invalidParams("profile must be an object, a name or file, or a list of names and files")
}

func (p profileParams) applyTo(profile *profiles.Profile) {
	set := func(setting *profiles.Text, key, value string) {
		if value != "" {
			*setting = profiles.Text{Value: value, Origin: profiles.Origin{Key: key}}
		}
	}
	set(&profile.Name, "name", p.Name)
	set(&profile.Workdir, "cwd", p.Cwd)
	set(&profile.Backend, "backend", p.Backend)
	if p.Draft {
		profile.Filesystem.DraftWorkdir = profiles.Switch{Set: true, On: true, Origin: profiles.Origin{Key: "draft"}}
	}
	if p.Weak != nil {
		profile.Weak = profiles.Switch{Set: true, On: *p.Weak, Origin: profiles.Origin{Key: "weak"}}
	}
	for _, name := range slices.Sorted(maps.Keys(p.Env)) {
		pair := profiles.Pair{Name: name, Value: p.Env[name], Origin: profiles.Origin{Key: "env"}}
		profile.Env.Set = append(profile.Env.Set, pair)
	}
}
