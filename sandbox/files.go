package sandbox

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/policy/explain"
	"github.com/carrel-sandbox/carrel/internal/supervisor/files"
)

// FileInfo describes a file in a sandbox, and not what it leads to if it is a symlink.
type FileInfo struct {
	Name string
	// Mode has the permissions, and one of ModeDir, ModeSymlink and ModeIrregular unless the file is regular.
	Mode     fs.FileMode
	Size     int64
	Modified time.Time
	// Target is set for a symlink.
	Target string
}

// OpenFile is like os.OpenFile, for a regular file. Like every file call, it sees what a command would
// and has a command's rights. A path may start at the working directory, or with ~ at the home inside.
func (s *Sandbox) OpenFile(name string, flag int, mode fs.FileMode) (*os.File, error) {
	return files.Open(insideFiles{s}, name, flag, mode)
}

// maxReadFile keeps a sparse file of the agent's from filling this program's memory.
const maxReadFile = 256 << 20

// ReadFile returns the contents of a file of up to 256 MiB. Use OpenFile for a larger one.
func (s *Sandbox) ReadFile(name string) ([]byte, error) {
	file, err := s.OpenFile(name, os.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() > maxReadFile {
		return nil, &fs.PathError{Op: "read", Path: name, Err: unix.EFBIG}
	}
	data := make([]byte, info.Size())
	size, err := file.ReadAt(data, 0)
	if errors.Is(err, io.EOF) {
		err = nil // it has become shorter
	}
	return data[:size], err
}

// WriteFile is like os.WriteFile.
func (s *Sandbox) WriteFile(name string, data []byte, mode fs.FileMode) error {
	file, err := s.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}

// Stat describes a file.
func (s *Sandbox) Stat(name string) (FileInfo, error) {
	info, err := files.Lstat(insideFiles{s}, name)
	return FileInfo(info), err
}

// ReadDir returns up to limit entries of a folder, by name, and whether it has more.
func (s *Sandbox) ReadDir(name string, limit int) (entries []FileInfo, truncated bool, err error) {
	for entry, err := range files.List(insideFiles{s}, name) {
		if err != nil {
			return nil, false, err
		}
		if len(entries) == limit {
			truncated = true
			break
		}
		entries = append(entries, FileInfo(entry))
	}
	slices.SortFunc(entries, func(a, b FileInfo) int { return strings.Compare(a.Name, b.Name) })
	return entries, truncated, nil
}

// MkdirAll is like os.MkdirAll.
func (s *Sandbox) MkdirAll(name string, mode fs.FileMode) error {
	name, err := s.absolute(name)
	if err != nil {
		return err
	}
	return files.MkdirAll(insideFiles{s}, name, mode)
}

// Remove removes a file, a symlink or an empty folder.
func (s *Sandbox) Remove(name string) error { return files.Remove(insideFiles{s}, name, false) }

// RemoveAll removes a folder too, with all in it. Unlike os.RemoveAll, it fails if there is nothing to remove.
func (s *Sandbox) RemoveAll(name string) error { return files.Remove(insideFiles{s}, name, true) }

// insideFiles is the backend's Files for any path, with the rule behind each refusal.
type insideFiles struct{ sandbox *Sandbox }

func (f insideFiles) do(act backend.Act, name string, call func(box backend.Files, path string) error) error {
	s := f.sandbox
	done, err := s.calls.use()
	if err != nil {
		return err
	}
	defer done()
	path, err := s.absolute(name)
	if err != nil {
		return err
	}
	err = call(s.walls.box, path)
	if errors.Is(err, backend.ErrDead) {
		return errEnded
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.EROFS) {
		return f.withRule(err, act, path)
	}
	return err
}

// withRule adds to an error the rule that caused it, if one did.
func (f insideFiles) withRule(err error, act backend.Act, path string) error {
	s := f.sandbox
	answer, refused := explain.Refused(s.now(), explain.Access{Act: string(act), Path: path})
	switch {
	case !refused || s.walls.tracer.isInScratch(path) || answer.Private && act.Writes() && s.walls.backend.Can.Mount:
		return err
	case answer.Remedy == "":
		return fmt.Errorf("%w (%s)", err, answer.Why)
	}
	return fmt.Errorf("%w (%s); %s", err, answer.Why, answer.Remedy)
}

func (f insideFiles) Open(name string, flags int, mode uint32) (file *os.File, err error) {
	act := backend.Read
	if flags&(os.O_WRONLY|os.O_RDWR) != 0 {
		act = backend.Write
	}
	err = f.do(act, name, func(box backend.Files, path string) (err error) {
		file, err = box.Open(path, flags, mode)
		return err
	})
	return file, err
}

func (f insideFiles) Lstat(name string) (stat unix.Stat_t, target string, err error) {
	err = f.do(backend.Look, name, func(box backend.Files, path string) (err error) {
		stat, target, err = box.Lstat(path)
		return err
	})
	return stat, target, err
}

func (f insideFiles) Mkdir(name string, mode uint32) error {
	return f.do(backend.Create, name, func(box backend.Files, path string) error { return box.Mkdir(path, mode) })
}

func (f insideFiles) Symlink(target, name string) error {
	return f.do(backend.Create, name, func(box backend.Files, path string) error { return box.Symlink(target, path) })
}

func (f insideFiles) Remove(name string, isFolder bool) error {
	return f.do(backend.Remove, name, func(box backend.Files, path string) error { return box.Remove(path, isFolder) })
}
