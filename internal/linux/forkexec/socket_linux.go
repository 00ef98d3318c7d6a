package forkexec

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Socket is the parent's end of a socket pair that leads to a child.
type Socket struct{ *os.File }

// NewSocket returns the parent's end, and the child's, which blocks.
func NewSocket() (Socket, int, error) {
	startPoller()
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return Socket{}, -1, os.NewSyscallError("socketpair", err)
	}
	// With SO_PASSCRED the kernel tells the sender's pid, as this process knows it.
	err = errors.Join(unix.SetNonblock(ends[0], true), unix.SetsockoptInt(ends[0], unix.SOL_SOCKET, unix.SO_PASSCRED, 1))
	if err != nil {
		closeAll(ends[:])
		return Socket{}, -1, os.NewSyscallError("socketpair", err)
	}
	return Socket{os.NewFile(uintptr(ends[0]), "socket to a child")}, ends[1], nil
}

// startPoller has Go open its poller's descriptors, as any timer does. If the
// socket pair took the last free ones first, the runtime would crash over that.
var startPoller = sync.OnceFunc(func() { time.AfterFunc(time.Hour, func() {}).Stop() })

func (s Socket) send(message []byte, fds []int) error {
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	raw, err := s.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	err = raw.Write(func(fd uintptr) bool {
		failure = unix.Sendmsg(int(fd), message, rights, nil, unix.MSG_NOSIGNAL)
		return !errors.Is(failure, unix.EAGAIN)
	})
	return errors.Join(err, failure)
}

// receive reads one message, and returns the descriptors that came with it and its sender's pid.
func (s Socket) receive(message []byte) (fds []int, sender int, err error) {
	raw, err := s.SyscallConn()
	if err != nil {
		return nil, 0, err
	}
	var size, controlSize, flags int
	var failure error
	control := make([]byte, unix.CmsgSpace(4)+unix.CmsgSpace(unix.SizeofUcred))
	sawEnd := false
	err = raw.Read(func(fd uintptr) bool {
		for {
			size, controlSize, flags, _, failure = unix.Recvmsg(int(fd), message, control, unix.MSG_CMSG_CLOEXEC)
			switch {
			case errors.Is(failure, unix.ECONNRESET):
				// The child died with requests unread. Its last replies follow.
			case failure == nil && size == 0 && !sawEnd:
				// The kernel looks for a message and then for a hang-up. Both may have come in between.
				sawEnd = true
			default:
				return !errors.Is(failure, unix.EAGAIN)
			}
		}
	})
	if err != nil || failure != nil {
		return nil, 0, errors.Join(err, failure)
	}
	if size == 0 {
		return nil, 0, io.EOF
	}
	parts, _ := unix.ParseSocketControlMessage(control[:controlSize]) // the kernel wrote them
	for _, part := range parts {
		if credentials, err := unix.ParseUnixCredentials(&part); err == nil {
			sender = int(credentials.Pid)
		} else {
			fds, _ = unix.ParseUnixRights(&part)
		}
	}
	if flags&unix.MSG_CTRUNC != 0 {
		closeAll(fds)
		return nil, sender, unix.EMFILE
	}
	return fds, sender, nil
}

func closeAll(fds []int) {
	for _, fd := range fds {
		unix.Close(fd)
	}
}
