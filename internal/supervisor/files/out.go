package files

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
)

// maxDepth bounds the folders that a copy has open at once.
const maxDepth = 256

// Copier copies files and folders between a sandbox and the host, as cp -r does. Permission
// bits are kept, less the umask. Symlinks within a folder are copied as symlinks.
type Copier struct {
	Sandbox backend.Files
	// Outside makes an absolute path of the host's canonical, and fails at a symlink that the sandbox could have made.
	Outside func(path string) (string, error)
	// Skipped hears of each FIFO, socket or device within a folder.
	Skipped func(path string)
}

// ToStream writes the file at a path inside to a stream.
func (c Copier) ToStream(source string, to io.Writer) error {
	file, err := Open(c.Sandbox, source, unix.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	return copyContents(to, file)
}

// copyContents stops at the size that the file has now, since the agent may be making it longer.
func copyContents(to io.Writer, from *os.File) error {
	info, err := from.Stat()
	if err != nil {
		return err
	}
	_, err = io.Copy(to, io.LimitReader(from, info.Size()))
	return err
}

// Out copies a path inside to the host: into destination if that is a folder, and else to it.
func (c Copier) Out(source, destination string) error {
	file, info, err := openAny(c.Sandbox, source, unix.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()

	folder, name := destination, nameAtDestination(source)
	if existing, err := os.Stat(destination); err != nil || !existing.IsDir() {
		if strings.HasSuffix(destination, "/") && !info.IsDir() {
			return fmt.Errorf("%s is not a folder; make it first", destination)
		}
		folder, name = filepath.Split(strings.TrimRight(destination, "/"))
	}
	// Every name is made by descriptor beneath this root, which no symlink can lead out of.
	root, err := c.openHostRoot(cmp.Or(folder, "."))
	if err != nil {
		return err
	}
	defer root.Close()
	return c.out(file, info.Mode(), root, name, 0)
}

// nameAtDestination is "." for a source such as "folder/.", whose contents are meant.
func nameAtDestination(source string) string {
	if name := path.Base(source); name != ".." && name != "/" {
		return name
	}
	return "."
}

func (c Copier) out(from *os.File, mode fs.FileMode, to *os.Root, name string, depth int) error {
	if !mode.IsDir() {
		return replaceFile(to, name, mode, from)
	}
	if depth == maxDepth {
		return fmt.Errorf("%s is more than %d folders deep; copy it by itself", from.Name(), maxDepth)
	}
	folder, err := enterFolder(to, name, mode)
	if err != nil {
		return err
	}
	defer folder.Close()
	for entry, err := range entriesOf(from) {
		if err == nil {
			err = c.outEntry(strings.TrimSuffix(from.Name(), "/")+"/"+entry.Name, entry, folder, depth+1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c Copier) outEntry(source string, entry Info, to *os.Root, depth int) error {
	switch entry.Mode.Type() {
	case fs.ModeSymlink:
		return replace(to, entry.Name, func(temporary string) error { return to.Symlink(entry.Target, temporary) })
	case fs.ModeIrregular:
		c.Skipped(source)
		return nil
	}
	file, info, err := openAny(c.Sandbox, source, unix.O_RDONLY|unix.O_NOFOLLOW, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // it was removed since it was listed
	}
	if err != nil {
		return err
	}
	defer file.Close()
	return c.out(file, info.Mode(), to, entry.Name, depth)
}

// enterFolder refuses a symlink, which an earlier copy may have put there.
func enterFolder(in *os.Root, name string, mode fs.FileMode) (*os.Root, error) {
	if err := in.Mkdir(name, mode.Perm()|0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	if info, err := in.Lstat(name); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("%s is in the way of a folder; remove it, or copy elsewhere", filepath.Join(in.Name(), name))
	}
	return in.OpenRoot(name)
}

func replaceFile(in *os.Root, name string, mode fs.FileMode, from *os.File) error {
	if existing, err := in.Lstat(name); err == nil && existing.Mode()&(fs.ModeDevice|fs.ModeNamedPipe|fs.ModeSocket) != 0 {
		return fmt.Errorf("%s is not a regular file; write - to copy to stdout", filepath.Join(in.Name(), name))
	}
	return replace(in, name, func(temporary string) error {
		file, err := in.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode.Perm())
		if err != nil {
			return err
		}
		return errors.Join(copyContents(file, from), file.Close())
	})
}

// replace makes a file under another name and renames it. So it never writes
// through a symlink or a hard link, and a failure leaves the old file whole.
func replace(in *os.Root, name string, create func(temporary string) error) error {
	temporary := ".carrel-" + rand.Text()
	err := create(temporary)
	if err == nil {
		err = in.Rename(temporary, name)
	}
	if err != nil {
		_ = in.Remove(temporary) // it may not have been made
		return fmt.Errorf("cannot write %s: %w", filepath.Join(in.Name(), name), cmp.Or(errors.Unwrap(err), err))
	}
	return nil
}
