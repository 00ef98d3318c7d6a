// Package caller describes whoever asks for a sandbox. Profiles and policies are resolved against a Caller and never
// against the process, because one process may serve many callers.
package caller

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
)

// Caller is an environment, a working directory and a user. It never changes.
type Caller struct {
	UID, GID int

	env map[string]string
	dir string
	// dirErr says why dir is unknown. That matters only to a relative path.
	dirErr error
}

// Self returns this process as a caller.
func Self() Caller { return New(nil, "") }

// New returns a caller with this process's user. As in os/exec, a nil env and an empty dir stand for this process's,
// and the last of two values for one variable is used.
func New(env []string, dir string) Caller {
	if env == nil {
		env = os.Environ()
	}
	c := Caller{UID: os.Geteuid(), GID: os.Getegid(), env: make(map[string]string, len(env)), dir: dir}
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		c.env[name] = value
	}
	delete(c.env, "")
	if !filepath.IsAbs(dir) {
		// Not os.Getwd, which prefers $PWD. That may be spelled through a symlink that the agent can change.
		cwd, err := syscall.Getwd()
		c.dir = fsutil.Join(cwd, dir)
		c.dirErr = err
	}
	return c
}

// Getenv returns the value of one of the caller's variables, or "".
func (c Caller) Getenv(name string) string { return c.env[name] }

// Variables returns a copy of the caller's environment, by name.
func (c Caller) Variables() map[string]string { return maps.Clone(c.env) }

// Environ returns the caller's environment in the form that exec takes. It is never nil.
func (c Caller) Environ() []string {
	list := make([]string, 0, len(c.env))
	for _, name := range slices.Sorted(maps.Keys(c.env)) {
		list = append(list, name+"="+c.env[name])
	}
	return list
}

// Path returns the folders of the caller's PATH.
func (c Caller) Path() []string {
	return filepath.SplitList(cmp.Or(c.env["PATH"], "/usr/local/bin:/usr/bin:/bin"))
}

// Abs makes a path absolute, starting at the caller's working directory. It does not clean the path.
func (c Caller) Abs(path string) (string, error) {
	if filepath.IsAbs(path) {
		return path, nil
	}
	if c.dirErr != nil {
		return "", fmt.Errorf("cannot find the working directory: %w; change to one that exists", c.dirErr)
	}
	return fsutil.Join(c.dir, path), nil
}
