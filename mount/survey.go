package mount

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Survey remembers what the host held, so that a report on a thousand agents asks
// the kernel once about what they have in common. It and its policies are for one
// goroutine, and never for a run. The zero value is ready, and nil remembers nothing.
type Survey struct {
	facts    host
	systems  map[System][]match
	programs map[string]programs
	globs    map[string][]string
}

func (s *Survey) host() host {
	if s == nil {
		return host{}
	}
	if s.facts == nil {
		s.facts = host{}
		s.systems = map[System][]match{}
		s.programs = map[string]programs{}
		s.globs = map[string][]string{}
	}
	return s.facts
}

func (r *resolver) matchSystem(system System) (matches []match, err error) {
	if r.survey == nil {
		return r.match(system.rules(), "/")
	}
	if r.survey.systems[system] == nil {
		r.survey.systems[system], err = r.match(system.rules(), "/")
	}
	return r.survey.systems[system], err
}

// programs is what a folder on PATH holds.
type programs struct {
	// some means that it holds at least one program.
	some bool
	// links are those that lead to programs. A link to a key or a folder is not a tool.
	links []string
}

func (r *resolver) programsIn(folder string) (found programs) {
	if r.survey != nil {
		if known, ok := r.survey.programs[folder]; ok {
			return known
		}
		defer func() { r.survey.programs[folder] = found }()
	}
	entries, _ := os.ReadDir(folder) // what cannot be listed holds no tools
	for _, entry := range entries {
		isLink := entry.Type() == fs.ModeSymlink
		if path := child(folder, entry.Name()); (isLink || !found.some) && r.host.resolve(path).executable {
			found.some = true
			if isLink {
				found.links = append(found.links, path)
			}
		}
	}
	return found
}

func (s *Survey) glob(pattern string) (files []string) {
	if s != nil {
		if known, ok := s.globs[pattern]; ok {
			return known
		}
		defer func() { s.globs[pattern] = files }()
	}
	files, _ = filepath.Glob(pattern)
	return files
}

// foresee treats missing paths as empty folders, until forget is called.
func (h host) foresee(spellings []string) (forget func()) {
	var imagined []string
	for _, spelling := range spellings {
		for path := range descent(h.resolve(spelling).path) {
			if errors.Is(h.lstat(path).err, fs.ErrNotExist) {
				h[path] = facts{kind: folder}
				imagined = append(imagined, path)
			}
		}
	}
	return func() {
		for _, path := range imagined {
			delete(h, path)
		}
	}
}
