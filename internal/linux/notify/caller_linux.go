package notify

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// NoArg stands for an argument that a system call does not have.
const NoArg = -1

// ProcPath returns the path of one of the calling thread's entries in /proc.
func (c *Call) ProcPath(entry string) string {
	return "/proc/" + strconv.Itoa(c.Thread()) + "/" + entry
}

// OpenProc opens one of the calling thread's entries in /proc.
func (c *Call) OpenProc(entry string, flags int) (int, error) {
	fd, err := unix.Open(c.ProcPath(entry), flags|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	err = c.CheckWaiting()
	if err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// read returns up to size bytes at the address in an argument.
func (c *Call) read(arg, size int) ([]byte, error) {
	memory, err := c.OpenProc("mem", unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer unix.Close(memory)
	data := make([]byte, size)
	n, err := unix.Pread(memory, data, int64(c.args[arg]))
	if err != nil {
		return nil, unix.EFAULT
	}
	return data[:n], nil
}

// Bytes returns a copy of the size bytes that an argument points to.
func (c *Call) Bytes(arg, size int) ([]byte, error) {
	data, err := c.read(arg, size)
	if err != nil {
		return nil, err
	}
	if len(data) < size {
		return nil, unix.EFAULT
	}
	return data, nil
}

// Text returns a copy of the C string that an argument points to. It may be as long as a path.
func (c *Call) Text(arg int) (string, error) {
	data, err := c.read(arg, unix.PathMax)
	if err != nil {
		return "", err
	}
	text, _, terminated := bytes.Cut(data, []byte{0})
	if !terminated {
		return "", unix.ENAMETOOLONG
	}
	return string(text), nil
}

// OpenFD opens with O_PATH the file behind one of the caller's descriptors, or AT_FDCWD.
func (c *Call) OpenFD(fd int) (int, error) {
	if fd == unix.AT_FDCWD {
		return c.OpenProc("cwd", unix.O_PATH)
	}
	opened, err := c.OpenProc(fmt.Sprint("fd/", fd), unix.O_PATH)
	if errors.Is(err, unix.ENOENT) {
		return -1, unix.EBADF
	}
	return opened, err
}

// OpenPath opens a path with O_PATH as the caller would, provided that it shares the
// supervisor's mount namespace. dirfd and flags are those of the *at system calls.
func (c *Call) OpenPath(dirfd int, path string, flags int) (int, error) {
	if path == "" && flags&unix.AT_EMPTY_PATH != 0 {
		return c.OpenFD(dirfd)
	}
	// In these paths "self" would be the supervisor, and not the caller.
	if fd, below, found := cutDescriptor(path); found {
		return c.OpenPath(fd, below, flags|unix.AT_EMPTY_PATH)
	}

	how := &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_MAGICLINKS}
	if flags&unix.AT_SYMLINK_NOFOLLOW != 0 {
		how.Flags |= unix.O_NOFOLLOW
	}
	if strings.HasPrefix(path, "/") {
		return unix.Openat2(unix.AT_FDCWD, path, how)
	}
	start, err := c.OpenFD(dirfd)
	if err != nil {
		return -1, err
	}
	defer unix.Close(start)
	return unix.Openat2(start, path, how)
}

// cutDescriptor splits a path that starts at a descriptor, as libc and shells spell one.
func cutDescriptor(path string) (fd int, below string, found bool) {
	if fd := slices.Index([]string{"/dev/stdin", "/dev/stdout", "/dev/stderr"}, path); fd >= 0 {
		return fd, "", true
	}
	for _, prefix := range []string{"/proc/self/fd/", "/dev/fd/"} {
		rest, hasPrefix := strings.CutPrefix(path, prefix)
		digits, below, _ := strings.Cut(rest, "/")
		fd, err := strconv.Atoi(digits)
		if hasPrefix && err == nil && fd >= 0 {
			return fd, strings.TrimLeft(below, "/"), true
		}
	}
	return -1, "", false
}

// PathOfFD returns a path that leads to the very file that the supervisor has open.
func PathOfFD(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }
