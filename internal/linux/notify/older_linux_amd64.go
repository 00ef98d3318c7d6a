package notify

import (
	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
)

// olderChangeFor knows the calls that newer architectures never had.
func olderChangeFor(number int32) (change, bool) {
	how := change{folder: none, path: 0, flags: none, noFollow: number == unix.SYS_LCHOWN, first: 1, apply: chown}
	if number == unix.SYS_CHMOD {
		how.apply = chmod
	}
	return how, number == unix.SYS_CHMOD || number == unix.SYS_CHOWN || number == unix.SYS_LCHOWN
}

func olderUsesOf(number int32) []use {
	plain := func(path int, act backend.Act) use { return use{none, path, act, none} }
	switch number {
	case unix.SYS_OPEN:
		return []use{{none, 0, backend.Read, 1}}
	case unix.SYS_STAT, unix.SYS_LSTAT, unix.SYS_ACCESS:
		return []use{plain(0, backend.Look)}
	case unix.SYS_MKDIR:
		return []use{plain(0, backend.Create)}
	case unix.SYS_SYMLINK, unix.SYS_LINK:
		return []use{plain(1, backend.Create)}
	case unix.SYS_UNLINK, unix.SYS_RMDIR:
		return []use{plain(0, backend.Remove)}
	case unix.SYS_CREAT:
		return []use{plain(0, backend.Write)}
	case unix.SYS_RENAME:
		return []use{plain(0, backend.Remove), plain(1, backend.Write)}
	}
	return nil
}
