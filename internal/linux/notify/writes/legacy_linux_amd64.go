package writes

import (
	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/notify"
)

// legacySignatures lists the calls that newer architectures never had.
func legacySignatures() map[int]signature {
	first, second := pathArg{notify.NoArg, 0}, pathArg{notify.NoArg, 1}
	return map[int]signature{
		unix.SYS_OPEN:    {kind: Open, path: first, flags: 1, mode: 2},
		unix.SYS_MKDIR:   {kind: Mkdir, path: first, mode: 1},
		unix.SYS_UNLINK:  {kind: Unlink, path: first},
		unix.SYS_RMDIR:   {kind: Rmdir, path: first},
		unix.SYS_RENAME:  {kind: Rename, from: first, path: second},
		unix.SYS_LINK:    {kind: Link, from: first, path: second},
		unix.SYS_SYMLINK: {kind: Symlink, path: second},
		unix.SYS_CHMOD:   {kind: Chmod, path: first, mode: 1},
		unix.SYS_ACCESS:  {kind: Access, path: first, mode: 1},
	}
}
