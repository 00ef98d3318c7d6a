package broker

import (
	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/notify"
)

// This file lists the calls that newer architectures never had.

func legacyChanges() map[int]change {
	return map[int]change{
		unix.SYS_CHMOD:     {dirfd: none, path: 0, flags: none, first: 1, apply: chmod},
		unix.SYS_CHOWN:     {dirfd: none, path: 0, flags: none, first: 1, apply: chown},
		unix.SYS_LCHOWN:    {dirfd: none, path: 0, flags: none, first: 1, apply: chown, noFollow: true},
		unix.SYS_UTIME:     {dirfd: none, path: 0, flags: none, first: 1, apply: touch(seconds)},
		unix.SYS_UTIMES:    {dirfd: none, path: 0, flags: none, first: 1, apply: touch(microseconds)},
		unix.SYS_FUTIMESAT: {dirfd: 0, path: 1, flags: none, first: 2, apply: touch(microseconds)},
	}
}

// seconds reads a struct utimbuf.
func seconds(memory notify.Memory, address uint64) ([]unix.Timespec, error) {
	var times unix.Utimbuf
	err := memory.Load(address, &times)
	return []unix.Timespec{{Sec: times.Actime}, {Sec: times.Modtime}}, err
}

// microseconds reads two of struct timeval.
func microseconds(memory notify.Memory, address uint64) ([]unix.Timespec, error) {
	times, err := nanoseconds(memory, address)
	for i, each := range times {
		if each.Nsec < 0 || each.Nsec >= 1e6 {
			return nil, unix.EINVAL
		}
		times[i].Nsec *= 1000
	}
	return times, err
}

func legacyDeviceCalls() map[int]pathCall {
	return map[int]pathCall{
		unix.SYS_OPEN:   {act: opens, path: 0},
		unix.SYS_UNLINK: {act: unlinks, path: 0},
		unix.SYS_LINK:   {act: links, path: 0, newPath: 1},
	}
}

func (b *Broker) registerLegacy(handlers notify.Handlers) {
	handlers.Add(func(c *notify.Call) error { return b.newWatcher(c, 0) }, unix.SYS_INOTIFY_INIT)
	handlers.AddQuick(func(c *notify.Call) error { return b.access(c, unix.AT_FDCWD, 0, 0) }, unix.SYS_ACCESS)
}

func legacyLookups() []int { return []int{unix.SYS_OPEN, unix.SYS_STAT, unix.SYS_LSTAT} }
