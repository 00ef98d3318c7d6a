package scaffold

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
)

// addToHome is for a tool that takes its registries from a file, and from no variable.
func (s *survey) addToHome(name, text, tool string) {
	if s.HomeFiles == nil {
		s.HomeFiles = map[string]string{}
	}
	s.HomeFiles[name] = text
	s.Notes = append(s.Notes, name+" in the agent's home has your "+tool+"'s registries, without any password.")
}

// FillHome writes the draft's files into the persistent home, which has a canonical path.
// An agent may have been there, so no link is followed, and what it left under a name is replaced.
func (d Draft) FillHome(home string) error {
	for _, name := range slices.Sorted(maps.Keys(d.HomeFiles)) {
		path := filepath.Join(home, name)
		if err := replaceFile(path, d.HomeFiles[name]); err != nil {
			return fmt.Errorf("cannot write %s: %w; remove what is in its way", path, err)
		}
	}
	return nil
}

func replaceFile(path, text string) error {
	folder, err := fsutil.MkdirAllNoFollow(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer unix.Close(folder)
	name := filepath.Base(path)
	if err := unix.Unlinkat(folder, name, 0); err != nil && !errors.Is(err, unix.ENOENT) {
		return err
	}
	fd, err := unix.Openat(folder, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), path)
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}
