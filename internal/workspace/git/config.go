// Package git reads a repository's own files without running git, which
// would execute what an agent has planted in them. Whatever it returns may be of
// the agent's choosing: use it to deny or to report, never to grant.
package git

import (
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
)

const maxSettingsSize = 1 << 20

// Open refuses all but a regular file, such as a FIFO that would block.
func Open(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		file.Close()
		return nil, os.ErrInvalid
	}
	return file, nil
}

// Text returns the start of a small file, or "" if there is none.
func Text(path string) string {
	file, err := Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, maxSettingsSize))
	return strings.TrimSpace(string(data))
}

// Setting is one line of a git config file. Key is "section.name" in lower
// case, without any subsection.
type Setting struct{ Key, Value string }

// Settings reads the plain form that git itself writes.
func Settings(text string) []Setting {
	var settings []Setting
	section := ""
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if header, ok := strings.CutPrefix(line, "["); ok {
			header, line, _ = strings.Cut(header, "]")
			section, _, _ = strings.Cut(strings.ToLower(header), " ")
		}
		name, value, _ := strings.Cut(line, "=")
		if name = strings.ToLower(strings.TrimSpace(name)); name != "" && name[0] != '#' && name[0] != ';' {
			settings = append(settings, Setting{section + "." + name, strings.Trim(strings.TrimSpace(value), `"`)})
		}
	}
	return settings
}

// harmless are the settings of git init, clone and commit. None names a program.
var harmless = []string{
	"core.repositoryformatversion", "core.filemode", "core.bare", "core.logallrefupdates", "core.ignorecase",
	"core.precomposeunicode", "core.symlinks", "remote.url", "remote.fetch", "branch.remote", "branch.merge", "user.name", "user.email",
}

// Harmless reports whether a config file holds nothing that git would execute.
func Harmless(text string) bool {
	return len(text) < maxSettingsSize/2 && !slices.ContainsFunc(Settings(text), func(s Setting) bool {
		return !slices.Contains(harmless, s.Key) || strings.Contains(s.Value, "::")
	})
}
