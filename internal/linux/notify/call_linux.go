package notify

import (
	"errors"
	"os"
	"runtime"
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

// response is the kernel's struct seccomp_notif_resp.
type response struct {
	id    uint64
	value int64
	errno int32
	flags uint32
}

// addFD is the kernel's struct seccomp_notif_addfd.
type addFD struct {
	id       uint64
	flags    uint32
	source   uint32
	_        uint32
	newFlags uint32
}

// Call is a system call that a thread in the sandbox is waiting in.
type Call struct {
	notification
	listener *os.File
}

// Number returns the system call's number.
func (c *Call) Number() int { return int(c.number) }

// Thread returns the calling thread's id, in the supervisor's pid namespace.
func (c *Call) Thread() int { return int(c.thread) }

// Arg returns all 64 bits of an argument.
func (c *Call) Arg(index int) uint64 { return c.args[index] }

// Int returns an argument of the C type int. The kernel ignores its upper half.
func (c *Call) Int(index int) int { return int(int32(c.args[index])) }

// CheckWaiting fails if the caller no longer waits in this call. Success proves that
// the thread's id has not passed to another process since the call was trapped.
func (c *Call) CheckWaiting() error {
	return c.request(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&c.id))
}

// Answer sends the caller a handler's result. A handler that calls it must return ErrAnswered.
func (c *Call) Answer(result error) {
	reply := response{id: c.id}
	errno, isErrno := errors.AsType[unix.Errno](result)
	switch {
	case errors.Is(result, ErrAnswered):
		return
	case errors.Is(result, ErrContinue):
		reply.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	case isErrno:
		reply.errno = -int32(errno)
	case result != nil:
		reply.errno = -int32(unix.EACCES)
	}
	c.send(reply)
}

func (c *Call) send(reply response) {
	_ = c.request(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&reply)) // it fails if the caller has died
}

// Return makes a number the call's result, and returns ErrAnswered.
func (c *Call) Return(value int) error {
	c.send(response{id: c.id, value: int64(value)})
	return ErrAnswered
}

// ReturnFD puts a copy of fd in the caller's descriptor table, and makes its
// number the call's result. On success it returns ErrAnswered. The caller usually runs
// again before this returns, so whatever it could notice must be done beforehand.
func (c *Call) ReturnFD(fd int, closeOnExec bool) error {
	_, err := c.addFD(fd, closeOnExec, unix.SECCOMP_ADDFD_FLAG_SEND)
	if err != nil {
		return err
	}
	return ErrAnswered
}

// MoveFD is ReturnFD, but closes fd before the caller goes on, and on failure too. The caller's own close
// then takes effect at once: it releases a lock, or hangs a terminal up.
func (c *Call) MoveFD(fd int, closeOnExec bool) error {
	number, err := c.AddFD(fd, closeOnExec)
	unix.Close(fd)
	if err != nil {
		return err
	}
	return c.Return(number)
}

// AddFD puts a copy of fd in the caller's descriptor table, and returns its number there.
func (c *Call) AddFD(fd int, closeOnExec bool) (int, error) { return c.addFD(fd, closeOnExec, 0) }

func (c *Call) addFD(fd int, closeOnExec bool, flags uint32) (number int, err error) {
	addition := addFD{id: c.id, flags: flags, source: uint32(fd)}
	if closeOnExec {
		addition.newFlags = unix.O_CLOEXEC
	}

	// A signal during the ioctl would leave the call marked as answered, with no
	// descriptor. Go's runtime signals its own threads often, so all are blocked.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	all := unix.Sigset_t{Val: [16]uint64{^uint64(0)}}
	var before unix.Sigset_t
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &all, &before)
	err = fsutil.WithFD(c.listener, func(listener int) error {
		for {
			result, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_ADDFD,
				uintptr(unsafe.Pointer(&addition)))
			if errno == 0 {
				number = int(result)
				return nil
			}
			if errno != unix.EINTR { // SIGSTOP cannot be blocked
				return errno
			}
		}
	})
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil)
	return number, err
}

// request makes an ioctl on the call's listener.
func (c *Call) request(request uintptr, argument unsafe.Pointer) error {
	return fsutil.WithFD(c.listener, func(fd int) error {
		for {
			err := ioctl(uintptr(fd), request, argument)
			if !errors.Is(err, unix.EINTR) {
				return err
			}
		}
	})
}

func ioctl(fd uintptr, request uintptr, argument unsafe.Pointer) error {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, fd, request, uintptr(argument))
	if errno != 0 {
		return errno
	}
	return nil
}
