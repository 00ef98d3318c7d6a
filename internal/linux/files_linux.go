package linux

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/fsutil"
	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
	"github.com/carrel-sandbox/carrel/internal/linux/mounts"
)

// This file implements backend.Files. A process under the sandbox's walls looks each path
// up, so a planted symlink leads only where a command could go. It sends the supervisor
// the descriptor, and the bytes never pass through the sandbox.

// FileCallID marks the processes of file calls, so that no command's timeout kills one.
const FileCallID = 1 << 47

// runConfined runs the calls that add makes, with a command's rights to files.
func (s *Sandbox) runConfined(add func(*sys.List) error) (sys.Result, error) {
	if s.lockdown.Isolation != NoNamespaces {
		list := &sys.List{}
		if err := add(list); err != nil {
			return nil, err
		}
		return s.Run(list)
	}
	// Here init is not confined itself. Its fork is in a Landlock domain that no command can signal or trace.
	b := s.lockdown.newBuilder(sys.NewSpawnList(), &backend.Command{})
	b.enforceRuleset()
	b.To("", "")
	if err := add(b.List); err != nil {
		return nil, err
	}
	helper, err := s.SpawnMarked(FileCallID, b.List)
	if err != nil {
		return nil, err
	}
	defer helper.Conn.Close()
	return helper.Launch.Wait()
}

// openInside refuses the links in /proc/PID, which would lead to init's own descriptors and executable.
func (s *Sandbox) openInside(list *sys.List, name string, flags int, mode uint32) (sys.FD, error) {
	if s.lockdown.Host.GVisor {
		return s.openWithoutMagicLinks(list, name, flags, mode)
	}
	how := unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Mode: uint64(mode), Resolve: unix.RESOLVE_NO_MAGICLINKS}
	return mounts.Open(list, sys.Int(unix.AT_FDCWD), name, &how).Returns("file"), nil
}

func pathError(operation, name string, err error) error {
	if failure, ok := errors.AsType[*sys.Error](err); ok {
		err = failure.Errno
	} else if errors.Is(err, io.EOF) {
		err = backend.ErrDead
	}
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: operation, Path: name, Err: err}
}

func (s *Sandbox) open(name string, flags int, mode uint32) (*os.File, error) {
	var file sys.FD
	sent, err := s.runConfined(func(list *sys.List) (err error) {
		file, err = s.openInside(list, name, flags, mode)
		list.Send(file)
		return err
	})
	return fileOrNil(sent.FD(file), name), err
}

var errInProc = errors.New("file calls do not reach into /proc; run a command for that")

// isInProc matters because init opened the file, so /proc/self/mem would be init's memory.
func isInProc(file *os.File) bool {
	var filesystem unix.Statfs_t
	return unix.Fstatfs(int(file.Fd()), &filesystem) != nil || filesystem.Type == unix.PROC_SUPER_MAGIC
}

// Open is as in backend.Files.
func (s *Sandbox) Open(name string, flags int, mode uint32) (*os.File, error) {
	if flags&unix.O_CREAT == 0 {
		mode = 0
	}
	file, err := s.open(name, flags|unix.O_NONBLOCK|unix.O_NOCTTY, mode)
	if err == nil && isInProc(file) {
		file.Close()
		return nil, pathError("open", name, errInProc)
	}
	return file, pathError("open", name, err)
}

// Lstat is as in backend.Files.
func (s *Sandbox) Lstat(name string) (stat unix.Stat_t, target string, err error) {
	file, err := s.open(name, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return stat, "", pathError("stat", name, err)
	}
	defer file.Close()
	fd := int(file.Fd())
	err = unix.Fstat(fd, &stat)
	switch {
	case err != nil || stat.Mode&unix.S_IFMT != unix.S_IFLNK:
	case isInProc(file):
		err = errInProc
	default:
		target, err = fsutil.ReadlinkAt(fd, "")
	}
	return stat, target, pathError("stat", name, err)
}

// inFolderOf makes a call on the last element of a path.
func (s *Sandbox) inFolderOf(operation, name string, add func(list *sys.List, folder sys.FD, base sys.Arg)) error {
	folder, base := path.Split(name)
	_, err := s.runConfined(func(list *sys.List) error {
		opened, err := s.openInside(list, folder, unix.O_PATH|unix.O_DIRECTORY, 0)
		add(list, opened, sys.Str(base))
		return err
	})
	return pathError(operation, name, err)
}

// Mkdir is as in backend.Files.
func (s *Sandbox) Mkdir(name string, mode uint32) error {
	return s.inFolderOf("mkdir", name, func(list *sys.List, folder sys.FD, base sys.Arg) {
		list.Add(unix.SYS_MKDIRAT, folder, base, sys.Int(mode))
	})
}

// Symlink is as in backend.Files.
func (s *Sandbox) Symlink(target, name string) error {
	return s.inFolderOf("symlink", name, func(list *sys.List, folder sys.FD, base sys.Arg) {
		list.Add(unix.SYS_SYMLINKAT, sys.Str(target), folder, base)
	})
}

// Remove is as in backend.Files.
func (s *Sandbox) Remove(name string, isFolder bool) error {
	flags := 0
	if isFolder {
		flags = unix.AT_REMOVEDIR
	}
	return s.inFolderOf("remove", name, func(list *sys.List, folder sys.FD, base sys.Arg) {
		list.Add(unix.SYS_UNLINKAT, folder, base, sys.Int(flags))
	})
}
