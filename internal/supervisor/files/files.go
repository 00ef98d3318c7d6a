// Package files builds the file calls that people want, such as copying a folder, from
// the few that a backend has. The files are hostile: any may be a FIFO, a symlink or
// endless, and may be swapped between two calls. That can lead only to other files
// that the sandbox's commands could use too.
package files

import (
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/fsutil"
)

// Info describes a file, and not what it leads to if it is a symlink.
type Info struct {
	Name     string
	Mode     fs.FileMode
	Size     int64
	Modified time.Time
	// Target is set for a symlink.
	Target string
}

func infoOf(name string, stat unix.Stat_t, target string) Info {
	mode := fs.FileMode(stat.Mode) & fs.ModePerm
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
	case unix.S_IFDIR:
		mode |= fs.ModeDir
	case unix.S_IFLNK:
		mode |= fs.ModeSymlink
	default:
		mode |= fs.ModeIrregular
	}
	return Info{Name: name, Mode: mode, Size: stat.Size, Modified: time.Unix(stat.Mtim.Unix()), Target: target}
}

// Lstat describes the file at a path.
func Lstat(in backend.Files, name string) (Info, error) {
	stat, target, err := in.Lstat(name)
	return infoOf(path.Base(name), stat, target), err
}

// ErrNotRegular is for a FIFO, a socket or a device, where a read could wait for ever or never end.
var ErrNotRegular = errors.New("not a regular file")

// Open opens a regular file.
func Open(in backend.Files, name string, flags int, mode fs.FileMode) (*os.File, error) {
	file, info, err := openAny(in, name, flags, mode)
	if err == nil && info.IsDir() {
		file.Close()
		return nil, &fs.PathError{Op: "open", Path: name, Err: unix.EISDIR}
	}
	return file, err
}

// openAny opens a regular file or a folder.
func openAny(in backend.Files, name string, flags int, mode fs.FileMode) (*os.File, fs.FileInfo, error) {
	notRegular := &fs.PathError{Op: "open", Path: name, Err: ErrNotRegular}
	file, err := in.Open(name, flags, uint32(mode.Perm()))
	if errors.Is(err, unix.ENXIO) { // a socket, or a FIFO that no one reads
		return nil, nil, notRegular
	}
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.IsDir() && !info.Mode().IsRegular() {
		err = notRegular
	}
	if err != nil {
		file.Close()
		return nil, nil, err
	}
	return file, info, nil
}

// List yields the entries of a folder, in no order. An error is the last.
func List(in backend.Files, name string) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) {
		folder, err := in.Open(name, unix.O_RDONLY|unix.O_DIRECTORY, 0)
		if err != nil {
			yield(Info{}, err)
			return
		}
		defer folder.Close()
		entriesOf(folder)(yield)
	}
}

// entriesOf works by the descriptor alone: the folder's name means something else on the host.
func entriesOf(folder *os.File) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) {
		for {
			names, err := folder.Readdirnames(1024)
			if errors.Is(err, io.EOF) {
				return
			}
			if err != nil {
				yield(Info{}, err)
				return
			}
			for _, name := range names {
				stat, target, err := fsutil.LstatAt(int(folder.Fd()), name)
				if errors.Is(err, unix.ENOENT) {
					continue
				}
				if err != nil {
					yield(Info{}, &fs.PathError{Op: "stat", Path: path.Join(folder.Name(), name), Err: err})
					return
				}
				if !yield(infoOf(name, stat, target), nil) {
					return
				}
			}
		}
	}
}

// Parent does not clean the path, because "link/.." is not ".".
func Parent(name string) string {
	name = strings.TrimRight(name, "/")
	return name[:strings.LastIndexByte(name, '/')+1]
}

// isFolder follows a symlink at the end.
func isFolder(in backend.Files, name string) bool {
	_, _, err := in.Lstat(name + "/.")
	return err == nil
}

// MkdirAll makes a folder and those above it that are missing.
func MkdirAll(in backend.Files, name string, mode fs.FileMode) error {
	name = strings.TrimRight(name, "/")
	if isFolder(in, name) {
		return nil
	}
	err := in.Mkdir(name, uint32(mode.Perm()))
	if errors.Is(err, fs.ErrNotExist) && len(Parent(name)) > 1 {
		if err := MkdirAll(in, Parent(name), mode); err != nil {
			return err
		}
		err = in.Mkdir(name, uint32(mode.Perm()))
	}
	if errors.Is(err, fs.ErrExist) && isFolder(in, name) {
		return nil
	}
	return err
}

// Remove removes a file, a symlink or a folder. Unless recursive is set, a folder must be empty.
func Remove(in backend.Files, name string, recursive bool) error {
	// With a final slash, Lstat would follow a symlink.
	name = strings.TrimRight(name, "/")
	if base := path.Base(name); base == "." || base == ".." {
		return &fs.PathError{Op: "remove", Path: name, Err: unix.EINVAL}
	}
	info, err := Lstat(in, name)
	if err != nil {
		return err
	}
	if info.Mode.IsDir() && recursive {
		for entry, err := range List(in, name) {
			if err == nil {
				err = Remove(in, name+"/"+entry.Name, true)
			}
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return in.Remove(name, info.Mode.IsDir())
}
