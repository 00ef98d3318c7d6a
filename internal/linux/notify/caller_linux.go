package notify

import (
	"bytes"
	"errors"
	"fmt"
	"os"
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

// read fills data from an address in the caller's memory, and returns how much of it is mapped.
func (c *Call) read(address uint64, data []byte) (int, error) {
	local := []unix.Iovec{{Base: &data[0], Len: uint64(len(data))}}
	remote := []unix.RemoteIovec{{Base: uintptr(address), Len: len(data)}}
	n, err := unix.ProcessVMReadv(c.Thread(), local, remote, 0)
	if err == nil {
		return n, c.CheckWaiting()
	}
	// Container runtimes often refuse that call. This way is slower.
	memory, err := c.OpenProc("mem", unix.O_RDONLY)
	if err != nil {
		return 0, err
	}
	defer unix.Close(memory)
	n, err = unix.Pread(memory, data, int64(address))
	if err != nil {
		return 0, unix.EFAULT
	}
	return n, nil
}

// Bytes returns a copy of the size bytes that an argument points to. size must be positive.
func (c *Call) Bytes(arg, size int) ([]byte, error) {
	data := make([]byte, size)
	n, err := c.read(c.args[arg], data)
	if err != nil {
		return nil, err
	}
	if n < size {
		return nil, unix.EFAULT
	}
	return data, nil
}

// Text returns a copy of the C string that an argument points to. It may be as long as a path.
func (c *Call) Text(arg int) (string, error) {
	const usualLength = 256
	for _, size := range []int{usualLength, unix.PathMax} {
		data := make([]byte, size)
		n, err := c.read(c.args[arg], data)
		if err != nil {
			return "", err
		}
		if end := bytes.IndexByte(data[:n], 0); end >= 0 {
			return string(data[:end]), nil
		}
	}
	return "", unix.ENAMETOOLONG
}

// AbsolutePath returns the path in an argument, joined to the directory descriptor in
// another, or to the working directory if dirfdArg is NoArg. It is not cleaned.
func (c *Call) AbsolutePath(dirfdArg, pathArg int) (string, error) {
	path, err := c.Text(pathArg)
	if err != nil || strings.HasPrefix(path, "/") {
		return path, err
	}
	// Joined, it would stand for the directory itself. git unlinks "" after it signs a tag.
	if path == "" {
		return "", unix.ENOENT
	}
	start := "cwd"
	if dirfdArg != NoArg && c.Int(dirfdArg) != unix.AT_FDCWD {
		start = "fd/" + strconv.Itoa(c.Int(dirfdArg))
	}
	folder, err := os.Readlink(c.ProcPath(start))
	if err != nil {
		return "", err
	}
	if !strings.HasPrefix(folder, "/") {
		return "", unix.ENOTDIR
	}
	return folder + "/" + path, nil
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
