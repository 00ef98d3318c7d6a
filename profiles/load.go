package profiles

import (
	"path/filepath"
	"slices"

	"github.com/carrel-sandbox/carrel/internal/caller"
)

// Load reads and merges profiles in order: lists add up and scalars override.
//
// A reference that holds a slash or ends in .yaml, .yml or .json is a file. Any
// other is a name: $XDG_CONFIG_HOME/carrel/profiles/NAME.yaml, or else a preset.
// With no references, or with presets alone, the preset "default" comes first.
func Load(references ...string) (*Profile, error) { return Loader{}.Load(references...) }

// LoadWith is Load with a Loader's Translate. It is not stable.
func LoadWith(
	translate func(data []byte, at Origin, into *Profile) (bool, error), references ...string,
) (*Profile, error) {
	return Loader{Translate: translate}.Load(references...)
}

// Loader loads profiles for a caller other than this process.
type Loader struct {
	// Env and Dir are the caller's environment and working directory, as in sandbox.Cmd. They locate named
	// profiles and relative files, and give the variables in extends. nil and "" stand for this process's.
	Env []string
	Dir string
	// Translate, if set, is offered each file first. It merges a file of some other format into the profile, or
	// reports false and changes nothing. It is not stable.
	Translate func(data []byte, at Origin, into *Profile) (bool, error)
}

// Load is like the function Load.
func (l Loader) Load(references ...string) (*Profile, error) {
	m := l.newMerger()
	sources := make([]source, len(references))
	var files []string
	for i, reference := range references {
		var err error
		sources[i], err = m.locate(reference)
		if err != nil {
			return nil, err
		}
		if sources[i].file != "" {
			files = append(files, sources[i].file)
		}
	}
	if len(files) == 0 {
		sources = slices.Insert(sources, 0, source{preset: DefaultPreset})
	}
	for _, s := range sources {
		if err := m.load(s, Origin{}); err != nil {
			return nil, err
		}
	}
	m.profile.nameAfter(files)
	return &m.profile, nil
}

// Parse reads one profile from YAML or JSON in memory, as if it were a file in the caller's working directory.
// Errors and rules name it "profile". As with a file, the preset "default" applies only if it is extended.
func (l Loader) Parse(text []byte) (*Profile, error) {
	m := l.newMerger()
	at := Origin{File: "profile"}
	if len(text) > maxFileSize {
		return nil, at.Errorf("%w", errTooLarge)
	}
	// Without a working directory, only a relative path in the profile is an error.
	at.Folder, _ = m.caller.Abs("")
	if err := m.merge(source{}, text, at); err != nil {
		return nil, err
	}
	return &m.profile, nil
}

func (l Loader) newMerger() *merger {
	return &merger{caller: caller.New(l.Env, l.Dir), translate: l.Translate}
}

// nameAfter gives a profile with no name that of the last of its files.
func (p *Profile) nameAfter(files []string) {
	if p.Name.Value != "" || len(files) == 0 || isDescriptor(files[len(files)-1]) {
		return
	}
	last := files[len(files)-1]
	p.Name = Text{Value: stem(last), Origin: Origin{File: last}}
	if len(files) > 1 {
		p.guessedName = p.Name
	}
}

// Folder returns where this process's named profiles are kept, or "".
func Folder() string { return folderOf(caller.Self()) }

// folderOf ignores a relative setting, which would lead to the working directory, where the agent can write.
func folderOf(who caller.Caller) string {
	if base := who.Getenv("XDG_CONFIG_HOME"); filepath.IsAbs(base) {
		return filepath.Join(base, "carrel", "profiles")
	}
	if home := who.Getenv("HOME"); filepath.IsAbs(home) {
		return filepath.Join(home, ".config", "carrel", "profiles")
	}
	return ""
}
