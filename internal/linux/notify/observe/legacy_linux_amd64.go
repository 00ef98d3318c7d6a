package observe

import (
	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/linux/notify"
)

// legacyPathArgs lists the calls that newer architectures never had.
func legacyPathArgs() map[int][]pathArg {
	return map[int][]pathArg{
		unix.SYS_OPEN:    {{dirfd: notify.NoArg, path: 0, act: backend.Read, openFlags: 1}},
		unix.SYS_STAT:    {plain(0, backend.Look)},
		unix.SYS_LSTAT:   {plain(0, backend.Look)},
		unix.SYS_ACCESS:  {plain(0, backend.Look)},
		unix.SYS_MKDIR:   {plain(0, backend.Create)},
		unix.SYS_SYMLINK: {plain(1, backend.Create)},
		unix.SYS_LINK:    {plain(1, backend.Create)},
		unix.SYS_UNLINK:  {plain(0, backend.Remove)},
		unix.SYS_RMDIR:   {plain(0, backend.Remove)},
		unix.SYS_CREAT:   {plain(0, backend.Write)},
		unix.SYS_RENAME:  {plain(0, backend.Remove), plain(1, backend.Write)},
	}
}
