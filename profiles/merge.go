package profiles

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/carrel-sandbox/carrel/internal/caller"
)

const (
	maxFileSize = 4 << 20
	maxDepth    = 16
	maxFiles    = 64
)

var errTooLarge = errors.New("it is larger than 4 MiB; split it with extends")

// source is a file, as the user spelled it, or a preset.
type source struct{ file, preset string }

func (s source) String() string {
	if s.preset != "" {
		return "preset " + s.preset
	}
	return s.file
}

func isFile(reference string) bool {
	return strings.Contains(reference, "/") ||
		slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(reference)))
}

func isDescriptor(file string) bool {
	return file == "/dev/stdin" || strings.HasPrefix(file, "/dev/fd/") || strings.HasPrefix(file, "/proc/self/fd/")
}

// merger merges sources, and all that they extend, into one profile.
type merger struct {
	caller    caller.Caller
	translate func(data []byte, at Origin, into *Profile) (bool, error)
	profile   Profile
	// open is the chain of extends that is being read, and done the sources that have been merged.
	open, done []source
}

// locate finds the source that a reference on the command line stands for.
func (m *merger) locate(reference string) (source, error) {
	if isFile(reference) {
		return source{file: reference}, nil
	}
	var tried string
	if folder := folderOf(m.caller); folder != "" {
		file := filepath.Join(folder, reference+".yaml")
		// Only absence leads on to the preset: an unreadable file is an error.
		if _, err := os.Lstat(file); !errors.Is(err, fs.ErrNotExist) {
			return source{file: file}, nil
		}
		tried = file + " does not exist, and "
	}
	if !isPreset(reference) {
		return source{}, Origin{}.Errorf("no profile named %q: %s%s", reference, tried, noSuchPreset(reference))
	}
	return source{preset: reference}, nil
}

// locateBase finds the source that an entry of extends stands for.
func (m *merger) locateBase(base Text) (source, error) {
	switch {
	case !isFile(base.Value) && isPreset(base.Value):
		return source{preset: base.Value}, nil
	case !isFile(base.Value):
		return source{}, base.Origin.Errorf("%q: %s", base.Value, noSuchPreset(base.Value))
	}
	file, err := base.Expand(m.caller.Getenv)
	switch {
	case err != nil:
		return source{}, err
	case filepath.IsAbs(file):
		return source{file: file}, nil
	case base.Origin.Folder == "":
		return source{}, base.Origin.Errorf(
			"a profile from a pipe has no folder for %s to start in; write an absolute path", file)
	}
	folder, _ := filepath.Split(base.Origin.File)
	return source{file: folder + strings.TrimPrefix(file, "./")}, nil
}

// load merges s. from is where s was asked for.
func (m *merger) load(s source, from Origin) error {
	at := Origin{File: s.String()}
	identity := s
	var absolute string
	if s.file != "" {
		var err error
		absolute, err = m.caller.Abs(s.file)
		if err != nil {
			return from.Errorf("cannot find profile %s: %w", s, err)
		}
		identity.file = filepath.Clean(absolute)
		m.profile.Files = append(m.profile.Files, absolute)
		if !isDescriptor(s.file) {
			at.Folder, _ = filepath.Split(absolute)
		}
	}
	switch {
	case slices.Contains(m.open, identity):
		return from.Errorf("%s extends itself; remove one link of the cycle", s)
	case slices.Contains(m.done, identity) && len(m.open) > 0:
		return nil
	case len(m.open) >= maxDepth:
		return from.Errorf("extends goes deeper than %d levels; flatten it", maxDepth)
	case len(m.done) >= maxFiles:
		return from.Errorf("more than %d profiles are in use; merge some", maxFiles)
	}
	isGiven := len(m.open) == 0
	if isGiven {
		m.profile.Given = append(m.profile.Given, cmp.Or(absolute, s.preset))
	}
	data, err := m.read(s.preset, absolute)
	if err != nil {
		return from.Errorf("cannot read profile %s: %w", s, err)
	}
	if m.translate != nil && s.file != "" {
		translated, err := m.translate(data, at, &m.profile)
		if translated || err != nil {
			m.done = append(m.done, identity)
			return err
		}
	}
	if isGiven && at.Folder != "" {
		m.profile.OwnFile = absolute
	}
	return m.merge(identity, data, at)
}

// merge merges the text of s, after all that it extends.
func (m *merger) merge(s source, data []byte, at Origin) error {
	root, err := parse(data, at)
	if err != nil {
		return err
	}
	at.Line = root.Line
	m.open = append(m.open, s)
	if err := m.loadBases(root, at); err != nil {
		return err
	}
	m.open = m.open[:len(m.open)-1]
	m.done = append(m.done, s)
	return mapping(schema(&m.profile))(root, at)
}

func (m *merger) loadBases(root *yaml.Node, at Origin) error {
	var bases []Text
	err := each(root, at, func(key string, value *yaml.Node, at Origin) error {
		if key != "extends" {
			return nil
		}
		return texts(&bases)(value, at)
	})
	if err != nil {
		return err
	}
	for _, base := range bases {
		s, err := m.locateBase(base)
		if err != nil {
			return err
		}
		if err := m.load(s, base.Origin); err != nil {
			return err
		}
	}
	return nil
}

// read returns the text of a preset or else of a file. Its errors leave the path out.
func (m *merger) read(preset, path string) ([]byte, error) {
	if preset != "" {
		m.profile.Presets = append(m.profile.Presets, preset)
		return presets.ReadFile(presetFile(preset))
	}
	file, err := open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	switch {
	case err != nil:
		return nil, errors.Unwrap(err)
	case len(data) > maxFileSize:
		return nil, errTooLarge
	}
	return data, nil
}
