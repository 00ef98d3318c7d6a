package broker

import (
	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/notify"
)

// This file sorts out the calls that may be about /dev/shm or a terminal.

type pathAct int

const (
	opens pathAct = iota
	unlinks
	links
)

// pathCall says what a system call does, and which arguments are its paths. open's flags and mode follow the path.
type pathCall struct {
	act           pathAct
	path, newPath int
}

func deviceCalls() map[int]pathCall {
	return map[int]pathCall{
		unix.SYS_OPENAT:   {act: opens, path: 1},
		unix.SYS_UNLINKAT: {act: unlinks, path: 1},
		unix.SYS_LINKAT:   {act: links, path: 1, newPath: 3},
	}
}

func (b *Broker) serveDevice(c *notify.Call, call pathCall) error {
	path, err := c.Text(call.path)
	if err != nil {
		return notify.ErrContinue
	}
	name, isShared := b.inSharedMemory(path)
	switch {
	case call.act == opens && isShared:
		return b.openShared(c, name, c.Int(call.path+1), uint32(c.Arg(call.path+2)))
	case call.act == opens:
		return b.terminals.open(c, path, c.Int(call.path+1))
	case !isShared:
		return notify.ErrContinue
	case call.act == unlinks:
		return b.unlinkShared(name)
	}
	newPath, err := c.Text(call.newPath)
	if err != nil {
		return err
	}
	return b.linkShared(name, newPath)
}
