package remote

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
)

type fileOp int

const (
	open fileOp = iota + 1
	lstat
	mkdir
	symlink
	removeFile
	removeFolder
	outside
)

type fileCall struct {
	Op           fileOp
	Path, Target Text
	Flags        int
	Mode         uint32
}

type fileReply struct {
	Error  Text          `json:",omitempty"`
	Errno  syscall.Errno `json:",omitempty"`
	Stat   unix.Stat_t   `json:",omitzero"`
	Target Text          `json:",omitempty"`
}

// ServeFiles answers the calls of a Files client until it is gone. canonical answers Channel.Outside.
func (c *Channel) ServeFiles(inside backend.Files, canonical func(hostPath string) (string, error)) {
	for {
		var call fileCall
		if c.receive(&call) != nil {
			return
		}
		reply, file, err := call.make(inside, canonical)
		if err != nil {
			reply.Error = Text(err.Error())
			reply.Errno, _ = errors.AsType[syscall.Errno](err)
		}
		// If a reply cannot be sent, the next receive fails too.
		if file == nil {
			_ = c.send(reply)
		} else {
			_ = c.sendFile(reply, file)
			file.Close()
		}
	}
}

func (call fileCall) make(
	inside backend.Files, canonical func(string) (string, error),
) (reply fileReply, file *os.File, err error) {
	path := string(call.Path)
	switch call.Op {
	case open:
		file, err = inside.Open(path, call.Flags, call.Mode)
	case lstat:
		var target string
		reply.Stat, target, err = inside.Lstat(path)
		reply.Target = Text(target)
	case mkdir:
		err = inside.Mkdir(path, call.Mode)
	case symlink:
		err = inside.Symlink(string(call.Target), path)
	case removeFile, removeFolder:
		err = inside.Remove(path, call.Op == removeFolder)
	case outside:
		path, err = canonical(path)
		reply.Target = Text(path)
	default:
		err = errors.ErrUnsupported
	}
	return reply, file, err
}

// Files starts a session of file calls. The result is for one goroutine.
func (c *Channel) Files() (backend.Files, error) { return files{c}, c.send(Request{Files: true}) }

// Outside returns the canonical form of an absolute path of the host's, unless the sandbox could have planted a
// symlink in it. It is for a session of file calls.
func (c *Channel) Outside(path string) (string, error) {
	reply, err := files{c}.call(fileCall{Op: outside, Path: Text(path)})
	return string(reply.Target), err
}

type files struct{ *Channel }

// fileError has the supervisor's words, and the errno behind them.
type fileError struct {
	text  string
	errno syscall.Errno
}

func (e fileError) Error() string { return e.text }
func (e fileError) Unwrap() error { return e.errno }

func (f files) call(call fileCall) (reply fileReply, err error) {
	if f.send(call) != nil || f.receive(&reply) != nil {
		return reply, ErrEnded
	}
	if reply.Error != nil {
		return reply, fileError{string(reply.Error), reply.Errno}
	}
	return reply, nil
}

func (f files) Open(path string, flags int, mode uint32) (*os.File, error) {
	if _, err := f.call(fileCall{Op: open, Path: Text(path), Flags: flags, Mode: mode}); err != nil {
		return nil, err
	}
	return f.take(path)
}

func (f files) Lstat(path string) (unix.Stat_t, string, error) {
	reply, err := f.call(fileCall{Op: lstat, Path: Text(path)})
	return reply.Stat, string(reply.Target), err
}

func (f files) Mkdir(path string, mode uint32) error {
	_, err := f.call(fileCall{Op: mkdir, Path: Text(path), Mode: mode})
	return err
}

func (f files) Symlink(target, path string) error {
	_, err := f.call(fileCall{Op: symlink, Path: Text(path), Target: Text(target)})
	return err
}

func (f files) Remove(path string, isFolder bool) error {
	call := fileCall{Op: removeFile, Path: Text(path)}
	if isFolder {
		call.Op = removeFolder
	}
	_, err := f.call(call)
	return err
}
