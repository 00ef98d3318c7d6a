package files

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// FromStream writes a stream to the file at a path inside.
func (c Copier) FromStream(from io.Reader, destination string, mode fs.FileMode) error {
	file, err := Open(c.Sandbox, destination, unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, from)
	return errors.Join(err, file.Close())
}

// In copies a path of the host's to the sandbox: into destination if that is a folder, and else to it.
func (c Copier) In(source, destination string) error {
	file, err := c.openHost(source)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if !info.IsDir() && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file or a folder; write - to copy from stdin", source)
	}
	if isFolder(c.Sandbox, destination) {
		destination = strings.TrimRight(destination, "/") + "/" + nameAtDestination(source)
	}
	return c.in(file, strings.TrimRight(destination, "/"), 0)
}

func (c Copier) in(from *os.File, destination string, depth int) error {
	info, err := from.Stat()
	switch {
	case err != nil:
		return err
	case info.Mode().IsRegular():
		return c.inFile(from, info, destination)
	case !info.IsDir():
		c.Skipped(from.Name())
		return nil
	case depth == maxDepth:
		return fmt.Errorf("%s is more than %d folders deep; copy it by itself", from.Name(), maxDepth)
	}
	if !isFolder(c.Sandbox, destination) {
		if err := c.Sandbox.Mkdir(destination, uint32(info.Mode().Perm()|0o700)); err != nil {
			return err
		}
	}
	for entry, err := range entriesOf(from) {
		if err == nil {
			err = c.inEntry(from, entry, destination+"/"+entry.Name, depth+1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// inFile empties the destination only once it is known not to be the source, as it is in a shared folder.
func (c Copier) inFile(from *os.File, source fs.FileInfo, destination string) error {
	file, err := Open(c.Sandbox, destination, unix.O_WRONLY|unix.O_CREAT, source.Mode())
	if err != nil {
		return err
	}
	defer file.Close()
	if existing, err := file.Stat(); err == nil && os.SameFile(existing, source) {
		return fmt.Errorf("%s is the same file inside and outside, so there is nothing to copy", from.Name())
	}
	if err := file.Truncate(0); err != nil {
		return err
	}
	return copyContents(file, from)
}

func (c Copier) inEntry(folder *os.File, entry Info, destination string, depth int) error {
	source := strings.TrimSuffix(folder.Name(), "/") + "/" + entry.Name
	switch entry.Mode.Type() {
	case fs.ModeSymlink:
		return c.inSymlink(entry.Target, destination)
	case fs.ModeIrregular:
		c.Skipped(source)
		return nil
	}
	// The host's folder may be an agent's workspace, where a file can become a link to a key.
	const flags = unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
	fd, err := unix.Openat(int(folder.Fd()), entry.Name, flags, 0)
	if err != nil {
		return &fs.PathError{Op: "open", Path: source, Err: err}
	}
	file := os.NewFile(uintptr(fd), source)
	defer file.Close()
	return c.in(file, destination, depth)
}

func (c Copier) inSymlink(target, destination string) error {
	err := c.Sandbox.Symlink(target, destination)
	if !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := c.Sandbox.Remove(destination, false); err != nil {
		return err
	}
	return c.Sandbox.Symlink(target, destination)
}
