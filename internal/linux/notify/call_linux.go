package notify

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
)

// notification is the kernel's struct seccomp_notif.
type notification struct {
	id     uint64
	thread uint32
	_      uint32
	number int32
	_      uint32
	_      uint64
	args   [6]uint64
}

// call is a system call that a thread inside is waiting in.
type call struct {
	notification
	listener *os.File
}

var (
	// errGoOn lets the kernel make the call as it stands.
	errGoOn = errors.New("go on")
	// errAnswered says that the caller has its result already.
	errAnswered = errors.New("answered")
)

func ioctl(fd uintptr, request uintptr, argument unsafe.Pointer) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, fd, request, uintptr(argument)); errno != 0 {
		return errno
	}
	return nil
}

func (c *call) tell(request uintptr, argument unsafe.Pointer) error {
	return fsutil.WithFD(c.listener, func(fd int) error {
		for {
			if err := ioctl(uintptr(fd), request, argument); !errors.Is(err, unix.EINTR) {
				return err
			}
		}
	})
}

func (c *call) answer(result error) {
	response := struct {
		id    uint64
		_     int64
		errno int32
		flags uint32
	}{id: c.id}
	switch errno, isErrno := errors.AsType[unix.Errno](result); {
	case errors.Is(result, errAnswered):
		return
	case errors.Is(result, errGoOn):
		response.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	case isErrno:
		response.errno = -int32(errno)
	case result != nil:
		response.errno = -int32(unix.EACCES)
	}
	_ = c.tell(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&response)) // it fails if the caller has died
}

// give puts a copy of fd in the caller's table, and returns its number from the call.
func (c *call) give(fd int, closeOnExec bool) error {
	addition := struct {
		id                       uint64
		flags, source, _, status uint32
	}{id: c.id, flags: unix.SECCOMP_ADDFD_FLAG_SEND, source: uint32(fd)}
	if closeOnExec {
		addition.status = unix.O_CLOEXEC
	}
	// A signal here would leave the call marked as answered, with no descriptor. Go's own come often.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var before unix.Sigset_t
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &unix.Sigset_t{Val: [16]uint64{^uint64(0)}}, &before)
	defer func() { _ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil) }()
	if err := c.tell(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&addition)); err != nil {
		return err
	}
	return errAnswered
}

func (c *call) int(arg int) int { return int(int32(c.args[arg])) }

// open opens an entry of the caller's in /proc. The call is still waiting
// afterwards, so the thread's id had not passed to another process.
func (c *call) open(entry string, flags int) (int, error) {
	fd, err := unix.Open(fmt.Sprint("/proc/", c.thread, "/", entry), flags|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	if err := c.tell(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&c.id)); err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// read returns up to size bytes at the address in an argument.
func (c *call) read(arg, size int) ([]byte, error) {
	memory, err := c.open("mem", unix.O_RDONLY)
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

func (c *call) readAll(arg, size int) ([]byte, error) {
	data, err := c.read(arg, size)
	if err == nil && len(data) < size {
		err = unix.EFAULT
	}
	return data, err
}

func (c *call) text(arg int) (string, error) {
	data, err := c.read(arg, unix.PathMax)
	text, _, ended := bytes.Cut(data, []byte{0})
	if err == nil && !ended {
		err = unix.ENAMETOOLONG
	}
	return string(text), err
}

// descriptor opens, as a bare path, what one of the caller's descriptors stands for.
func (c *call) descriptor(fd int) (int, error) {
	if fd == unix.AT_FDCWD {
		return c.open("cwd", unix.O_PATH)
	}
	opened, err := c.open(fmt.Sprint("fd/", fd), unix.O_PATH)
	if errors.Is(err, unix.ENOENT) {
		err = unix.EBADF
	}
	return opened, err
}

// lookUp opens a path as the caller would. flags are those of the *at calls.
func (c *call) lookUp(folder int, path string, flags int) (int, error) {
	if path == "" && flags&unix.AT_EMPTY_PATH != 0 {
		return c.descriptor(folder)
	}
	how := &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_MAGICLINKS}
	if flags&unix.AT_SYMLINK_NOFOLLOW != 0 {
		how.Flags |= unix.O_NOFOLLOW
	}
	// Here "self" would be the supervisor. libc spells a descriptor so.
	if fd := slices.Index([]string{"/dev/stdin", "/dev/stdout", "/dev/stderr"}, path); fd >= 0 {
		return c.descriptor(fd)
	}
	for _, spelling := range []string{"/proc/self/fd/", "/dev/fd/"} {
		if rest, ok := strings.CutPrefix(path, spelling); ok {
			digits, below, _ := strings.Cut(rest, "/")
			if fd, err := strconv.Atoi(digits); err == nil && fd >= 0 {
				return c.lookUp(fd, strings.TrimLeft(below, "/"), flags|unix.AT_EMPTY_PATH)
			}
		}
	}
	if strings.HasPrefix(path, "/") {
		return unix.Openat2(unix.AT_FDCWD, path, how)
	}
	start, err := c.descriptor(folder)
	if err != nil {
		return -1, err
	}
	defer unix.Close(start)
	return unix.Openat2(start, path, how)
}

// byDescriptor names the very file that the supervisor has open.
func byDescriptor(fd int) string { return fmt.Sprint("/proc/self/fd/", fd) }
