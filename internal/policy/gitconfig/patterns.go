package gitconfig

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/git"
	"github.com/carrel-sandbox/carrel/internal/workspace/private"
)

// copyPatterns copies the caller's global ignore or attributes file, and points key to the copy. name is the file's
// name in $XDG_CONFIG_HOME/git, where git looks if key is unset. isCopy is false if key names a file inside.
func (g *generator) copyPatterns(key, name string) (text string, isCopy bool) {
	if g.own.has(key) {
		return "", false
	}
	named, isSet := g.users.last(key)
	path := g.xdgFile(name)
	if isSet {
		path = g.expand(named.value)
	}
	if !filepath.IsAbs(path) {
		// It is empty, or a file in each repository.
		g.set(key, path)
		return "", path == ""
	}
	text, err := g.readNamedBy(named, path)
	if err != nil {
		g.warn("git inside does not get %s (%s): %v", path, key, err)
	}
	if text == "" {
		return "", true
	}
	g.addFile("/git"+name, text)
	g.set(key, private.OwnFolder+"/git"+name)
	if isSet && g.Files.Read(named.file).Allowed && !g.Files.Read(path).Allowed {
		g.warn("%s is granted, and git inside does not find the %s that it names; add %s to filesystem.read",
			named.file, key, path)
	}
	return text, true
}

// readNamedBy reads a file of the caller's that is to be shown inside. An earlier run may have changed the setting, or
// a symlink in the path, so that it leads to a private key. A missing file is empty, as it is to git.
func (g *generator) readNamedBy(s setting, path string) (string, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || path == os.DevNull {
		return "", nil
	}
	verdict := g.Files.Read(path)
	if verdict.Allowed {
		return readSmallFile(verdict.Path)
	}
	canonical, err := g.Files.Outside(path)
	if err != nil {
		return "", err
	}
	if s.file != "" && g.agentCanChange(s.file) {
		return "", errors.New("the agent can write " + s.file + ", which names it; add it to filesystem.read")
	}
	// A denial of a folder far above, such as the home folder, is not about this file.
	if rule := g.Files.Read(canonical).Rule; rule != g.Files.Read(filepath.Dir(canonical)).Rule {
		return "", errors.New("it is denied by " + rule.String())
	}
	return readSmallFile(canonical)
}

func (g *generator) agentCanChange(path string) bool {
	canonical, err := g.Files.Outside(path)
	return err != nil || g.Files.BeneathWriteGrant(canonical)
}

// readSmallFile returns the text of a regular file, with the white space that git.Text would cut.
func readSmallFile(canonical string) (string, error) {
	text, err := fsutil.ReadNoFollow(canonical, git.MaxConfigSize+1)
	if len(text) > git.MaxConfigSize {
		return "", errors.New("it is larger than 4 MiB")
	}
	return string(text), err
}
