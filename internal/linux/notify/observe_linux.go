package notify

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
)

// use is a path that a call names, by the places of its arguments.
type use struct {
	folder, path int
	act          backend.Act
	// flags is the place of open's flags, which may turn the act into a write.
	flags int
}

func at(folder int, act backend.Act) use { return use{folder, folder + 1, act, none} }

func usesOf(number int32) []use {
	switch number {
	case unix.SYS_OPENAT:
		return []use{{0, 1, backend.Read, 2}}
	case unix.SYS_EXECVE:
		return []use{{none, 0, backend.Execute, none}}
	case unix.SYS_EXECVEAT:
		return []use{at(0, backend.Execute)}
	case unix.SYS_CHDIR:
		return []use{{none, 0, backend.Read, none}}
	case unix.SYS_NEWFSTATAT, unix.SYS_STATX, unix.SYS_FACCESSAT, unix.SYS_FACCESSAT2:
		return []use{at(0, backend.Look)}
	case unix.SYS_MKDIRAT:
		return []use{at(0, backend.Create)}
	case unix.SYS_UNLINKAT:
		return []use{at(0, backend.Remove)}
	case unix.SYS_SYMLINKAT:
		return []use{at(1, backend.Create)}
	case unix.SYS_LINKAT:
		return []use{at(2, backend.Create)}
	case unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2:
		return []use{at(0, backend.Remove), at(2, backend.Write)}
	}
	return olderUsesOf(number)
}

// observe decides nothing. The command can change its memory to mislead the report, and no more.
func (b *Broker) observe(c *call, uses []use) error {
	for _, u := range uses {
		path, err := c.absolute(u)
		if err != nil {
			continue
		}
		if u.flags != none && c.int(u.flags)&(unix.O_ACCMODE|unix.O_CREAT|unix.O_TRUNC) != 0 {
			u.act = backend.Write
		} else if u.flags != none && c.int(u.flags)&unix.O_PATH != 0 {
			u.act = backend.Look
		}
		b.Observe(backend.Access{Act: u.act, Path: path, Root: fmt.Sprint("/proc/", c.thread, "/root")})
	}
	return errGoOn
}

// observeConnect notes a try at a port that the host serves and the sandbox does
// not. No packet leaves a network namespace for it, so the gateway cannot.
func (b *Broker) observeConnect(c *call) {
	data, err := c.readAll(1, unix.SizeofSockaddrInet4)
	if err != nil {
		return
	}
	to, err := address(data).inet()
	if err != nil || !isLocal(to) {
		return
	}
	listens := func(process string, counts func(inode uint64) bool) (found bool) {
		_ = eachListener(process, to.Port(), func(_ [4]byte, inode uint64) { found = found || counts(inode) })
		return found
	}
	// Without a network namespace, the sandbox's servers are in the same table as the host's.
	isOwn := func(inode uint64) bool { return b.Gateway == nil || b.ports.inodes.has(inode) }
	if !listens(fmt.Sprint(c.thread), isOwn) && listens("self", func(uint64) bool { return true }) {
		b.Observe(backend.Access{Act: backend.Reach, Path: fmt.Sprint("localhost:", to.Port())})
	}
}

// absolute relies on paths being the same inside and outside.
func (c *call) absolute(u use) (string, error) {
	path, err := c.text(u.path)
	if err != nil || strings.HasPrefix(path, "/") {
		return path, err
	}
	start := "cwd"
	if u.folder != none && c.int(u.folder) != unix.AT_FDCWD {
		start = fmt.Sprint("fd/", c.int(u.folder))
	}
	folder, err := os.Readlink(fmt.Sprint("/proc/", c.thread, "/", start))
	if err == nil && !strings.HasPrefix(folder, "/") {
		err = unix.ENOTDIR
	}
	return folder + "/" + path, err
}
