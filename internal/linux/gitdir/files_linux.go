package gitdir

import (
	"io"
	"math/rand/v2"
	"os"
	"path"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/notify"
)

// The functions of this file take canonical paths of the host's, and fail with ELOOP at any symlink.

func openNoLinks(path string, flags int, mode uint32) (int, error) {
	how := &unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Resolve: unix.RESOLVE_NO_SYMLINKS}
	if flags&unix.O_CREAT != 0 {
		how.Mode = uint64(mode)
	}
	return unix.Openat2(unix.AT_FDCWD, path, how)
}

func openFolder(path string) (int, error) { return openNoLinks(path, unix.O_PATH|unix.O_DIRECTORY, 0) }

// inParent calls act with a descriptor of the folder that holds a path, and the path's last name.
func inParent(file string, act func(parent int, name string) error) error {
	parent, err := openFolder(path.Dir(file))
	if err != nil {
		return err
	}
	defer unix.Close(parent)
	var stat unix.Stat_t
	err = unix.Fstat(parent, &stat)
	if err != nil {
		return err
	}
	if !permitsWithoutCapabilities(stat) {
		return unix.EACCES
	}
	return act(parent, path.Base(file))
}

// permitsWithoutCapabilities keeps a supervisor that is root from writing in another user's
// folder. The command could not, because it has no capabilities.
func permitsWithoutCapabilities(folder unix.Stat_t) bool {
	if int(folder.Uid) == os.Geteuid() || os.Geteuid() != 0 {
		return true
	}
	return folder.Mode&unix.S_IWOTH != 0 || int(folder.Gid) == os.Getegid() && folder.Mode&unix.S_IWGRP != 0
}

// betweenParents is inParent for two paths. act has the form of renameat.
func betweenParents(from, to string, act func(int, string, int, string) error) error {
	return inParent(from, func(fromParent int, fromName string) error {
		return inParent(to, func(toParent int, toName string) error {
			return act(fromParent, fromName, toParent, toName)
		})
	})
}

// renameWith takes the flags of renameat2.
func renameWith(from, to string, flags uint) error {
	return betweenParents(from, to, func(fromParent int, fromName string, toParent int, toName string) error {
		return unix.Renameat2(fromParent, fromName, toParent, toName, flags)
	})
}

func lstat(file string) (stat unix.Stat_t, err error) {
	fd, err := openNoLinks(file, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return stat, err
	}
	defer unix.Close(fd)
	err = unix.Fstat(fd, &stat)
	return stat, err
}

func isRegular(stat unix.Stat_t) bool { return stat.Mode&unix.S_IFMT == unix.S_IFREG }

func isSameFile(fd int, file string) bool {
	var open unix.Stat_t
	openErr := unix.Fstat(fd, &open)
	named, namedErr := lstat(file)
	return openErr == nil && namedErr == nil && open.Dev == named.Dev && open.Ino == named.Ino
}

// openRegular never opens a folder, whose descriptor would lead out of the sandbox's mounts, nor waits at a FIFO.
func openRegular(file string, flags int, mode uint32) (fd int, stat unix.Stat_t, err error) {
	const passed = unix.O_ACCMODE | unix.O_CREAT | unix.O_EXCL | unix.O_TRUNC | unix.O_APPEND | unix.O_SYNC
	const added = unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
	err = inParent(file, func(parent int, name string) (err error) {
		fd, err = unix.Openat(parent, name, flags&passed|added, mode)
		return err
	})
	if err != nil {
		return -1, stat, err
	}
	err = unix.Fstat(fd, &stat)
	if err != nil || !isRegular(stat) {
		unix.Close(fd)
		return -1, stat, unix.EACCES
	}
	return fd, stat, nil
}

// openFor opens a file, and answers the call with it.
func openFor(c *notify.Call, file string, flags int, mode uint32) error {
	fd, _, err := openRegular(file, flags, mode)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return c.ReturnFD(fd, flags&unix.O_CLOEXEC != 0)
}

func mkdir(folder string, mode uint32) error {
	return inParent(folder, func(parent int, name string) error { return unix.Mkdirat(parent, name, mode&0o777|0o700) })
}

func unlink(file string, flags int) error {
	return inParent(file, func(parent int, name string) error { return unix.Unlinkat(parent, name, flags) })
}

func symlink(text, file string) error {
	return inParent(file, func(parent int, name string) error { return unix.Symlinkat(text, parent, name) })
}

func rename(from, to string) error { return betweenParents(from, to, unix.Renameat) }

func link(from, to string) error {
	return betweenParents(from, to, func(fromParent int, fromName string, toParent int, toName string) error {
		return unix.Linkat(fromParent, fromName, toParent, toName, 0)
	})
}

// chmod leaves a folder open to its owner, or git would no longer know the repository.
func chmod(file string, mode uint32) error {
	fd, err := openNoLinks(file, unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	err = unix.Fstat(fd, &stat)
	switch {
	case err != nil:
		return err
	case int(stat.Uid) != os.Geteuid():
		return unix.EPERM
	case stat.Mode&unix.S_IFMT == unix.S_IFDIR:
		mode |= 0o700
	default:
		mode &^= unix.S_ISGID
	}
	return unix.Chmod(notify.PathOfFD(fd), mode)
}

// readFile fails with EFBIG for a file of more than limit bytes.
func readFile(file string, limit int64) ([]byte, error) {
	fd, err := openNoLinks(file, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	opened := os.NewFile(uintptr(fd), file)
	defer opened.Close()
	return readAll(opened, limit)
}

func readAll(file *os.File, limit int64) ([]byte, error) {
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, unix.EINVAL
	case info.Size() > limit:
		return nil, unix.EFBIG
	}
	contents := make([]byte, info.Size())
	_, err = io.ReadFull(io.NewSectionReader(file, 0, info.Size()), contents)
	return contents, err
}

// temporaryName returns a path that is on none of classify's lists, so the command cannot write the file.
func temporaryName(folder string) string {
	return folder + "/.carrel-config-" + strconv.FormatUint(rand.Uint64(), 36)
}

func createTemporary(folder string, mode uint32) (*os.File, error) {
	name := temporaryName(folder)
	fd, _, err := openRegular(name, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL, mode)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

func createNameless(folder string) (*os.File, error) {
	file, err := createTemporary(folder, 0o600)
	if err == nil {
		_ = unlink(file.Name(), 0) // a file that stays behind does no harm
	}
	return file, err
}

// writeFile replaces a file whole. times may be nil.
func writeFile(file string, contents []byte, mode uint32, times []unix.Timespec) error {
	temporary, err := createTemporary(path.Dir(file), mode)
	if err != nil {
		return err
	}
	defer temporary.Close()
	_, err = temporary.Write(contents)
	if err == nil && times != nil {
		err = unix.UtimesNano(notify.PathOfFD(int(temporary.Fd())), times)
	}
	if err == nil {
		err = rename(temporary.Name(), file)
	}
	if err != nil {
		_ = unlink(temporary.Name(), 0)
	}
	return err
}

func listNames(folder string) ([]string, error) {
	fd, err := openNoLinks(folder, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	opened := os.NewFile(uintptr(fd), folder)
	defer opened.Close()
	return opened.Readdirnames(0)
}

// removeAll removes a file or a tree, without following any symlink.
func removeAll(file string) error {
	return inParent(file, func(parent int, name string) error {
		root, err := os.OpenRoot(notify.PathOfFD(parent))
		if err != nil {
			return err
		}
		defer root.Close()
		return root.RemoveAll(name)
	})
}
