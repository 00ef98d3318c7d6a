package pid1

import (
	"errors"
	"io"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// message is the only thing that either side sends.
type message struct {
	kind kind
	a, b int32
}

const messageSize = unsafe.Sizeof(message{})

type kind int32

const (
	// From the supervisor.
	start         kind = iota + 1
	proceed            // with Setup
	sweep              // end everything but init
	quit               // end everything
	signal             // a is the signal, and b a backend.Scope
	setForeground      // a is 1 to give the terminal to the command
	makeSocket         // a is the domain, and b the type

	// From init.
	ready        // carries the descriptors that were asked for
	launching    // carries a descriptor from the command's process
	started      // the command has been executed
	changed      // a is the command's wait status
	swept        // nothing but init is left
	socketMade   // a is an errno, or else it carries the socket
	setupFailed  // a is the index of the call, and b its errno
	launchFailed // likewise
	forkFailed   // b is the errno
)

const maxHanded = 8

// parcel is a message with descriptors, laid out for sendmsg.
type parcel struct {
	message message
	vector  unix.Iovec
	header  unix.Msghdr
	rights  struct {
		unix.Cmsghdr
		fds [maxHanded]int32
	}
}

// address points the parcel at its own parts, so it must not be copied afterwards.
func (p *parcel) address(k kind, descriptors int) {
	p.message.kind = k
	p.vector.Base = (*byte)(unsafe.Pointer(&p.message))
	p.vector.SetLen(int(messageSize))
	p.header.Iov, p.header.Iovlen = &p.vector, 1
	if descriptors > 0 {
		p.rights.Level, p.rights.Type = unix.SOL_SOCKET, unix.SCM_RIGHTS
		p.rights.SetLen(unix.CmsgLen(4 * descriptors))
		p.header.Control = (*byte)(unsafe.Pointer(&p.rights))
		p.header.SetControllen(unix.CmsgLen(4 * descriptors))
	}
}

func (m *message) bytes() []byte { return unsafe.Slice((*byte)(unsafe.Pointer(m)), messageSize) }

// line is the supervisor's end of a socket pair.
type line struct {
	*os.File
	// sender is the pid, as this process knows it, that the last message came from.
	sender int
}

// newLine returns init's end too, which blocks.
func newLine() (line, int, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		err = errors.Join(unix.SetNonblock(fds[0], true), unix.SetsockoptInt(fds[0], unix.SOL_SOCKET, unix.SO_PASSCRED, 1))
	}
	if err != nil {
		return line{}, -1, os.NewSyscallError("socketpair", err)
	}
	return line{File: os.NewFile(uintptr(fds[0]), "line to init")}, fds[1], nil
}

func (l *line) send(m message) error {
	_, err := l.Write(m.bytes())
	return err
}

func (l *line) receive() (m message, fds []int, err error) {
	raw, err := l.SyscallConn()
	if err != nil {
		return m, nil, err
	}
	var n, rightsSize, flags int
	var failure error
	rights := make([]byte, unix.CmsgSpace(4*maxHanded)+unix.CmsgSpace(unix.SizeofUcred))
	err = raw.Read(func(fd uintptr) bool {
		// ECONNRESET says that init died with requests unread. Its last words follow.
		for failure = unix.ECONNRESET; errors.Is(failure, unix.ECONNRESET); {
			n, rightsSize, flags, _, failure = unix.Recvmsg(int(fd), m.bytes(), rights, unix.MSG_CMSG_CLOEXEC)
		}
		return !errors.Is(failure, unix.EAGAIN)
	})
	if err = errors.Join(err, failure); err != nil {
		return m, nil, err
	}
	controls, _ := unix.ParseSocketControlMessage(rights[:rightsSize])
	for _, control := range controls {
		if sender, wrongKind := unix.ParseUnixCredentials(&control); wrongKind == nil {
			l.sender = int(sender.Pid)
		} else {
			fds, err = unix.ParseUnixRights(&control)
		}
	}
	switch {
	case n == 0:
		err = io.EOF
	case flags&unix.MSG_CTRUNC != 0:
		closeAll(fds)
		return m, nil, unix.EMFILE
	}
	return m, fds, err
}

func closeAll(fds []int) {
	for _, fd := range fds {
		unix.Close(fd)
	}
}
