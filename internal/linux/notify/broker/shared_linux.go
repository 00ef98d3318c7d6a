package broker

import (
	"strings"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/linux/notify"
)

// This file gives the sandbox a /dev/shm of its own, as far as shm_open and sem_open need one.
// Landlock keeps the host's closed. A command that is granted the caller's TMPDIR can change
// the folder that stands for it, so no link is followed, on the way there or in it.

// inSharedMemory returns the name of a file directly in /dev/shm, unless the host's is granted.
func (b *Broker) inSharedMemory(path string) (name string, isShared bool) {
	name, found := strings.CutPrefix(path, "/dev/shm/")
	if !found || name == "" || name == "." || name == ".." || strings.Contains(name, "/") {
		return "", false
	}
	return name, !b.Readable(path, false)
}

func (b *Broker) withShared(name string, use func(folder int, name string) error) error {
	return fsutil.InParentNoFollow(b.SharedMemory+"/"+name, use)
}

func (b *Broker) openShared(c *notify.Call, name string, flags int, mode uint32) error {
	const passed = unix.O_ACCMODE | unix.O_CREAT | unix.O_EXCL | unix.O_TRUNC | unix.O_APPEND | unix.O_DIRECTORY
	// O_NONBLOCK means nothing to a regular file, and keeps a planted FIFO from holding the broker up.
	const added = unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
	// Other calls do not lead here, so a shell that wrote such a file could not read it.
	if flags&unix.O_ACCMODE != unix.O_RDWR && flags&unix.O_NOFOLLOW == 0 {
		return notify.ErrContinue
	}
	return b.withShared(name, func(folder int, name string) error {
		fd, err := unix.Openat(folder, name, flags&passed|added, mode&0o777&^umaskOf(c))
		if err != nil {
			return err
		}
		return c.MoveFD(fd, flags&unix.O_CLOEXEC != 0)
	})
}

func (b *Broker) unlinkShared(name string) error {
	return b.withShared(name, func(folder int, name string) error { return unix.Unlinkat(folder, name, 0) })
}

func (b *Broker) linkShared(name, newPath string) error {
	newName, isShared := b.inSharedMemory(newPath)
	if !isShared {
		return unix.EXDEV
	}
	return b.withShared(name, func(folder int, name string) error {
		return unix.Linkat(folder, name, folder, newName, 0)
	})
}
