package broker

import "golang.org/x/sys/unix"

// legacyChanges lists the calls that newer architectures never had.
func legacyChanges() map[int]change {
	return map[int]change{
		unix.SYS_CHMOD:  {dirfd: none, path: 0, flags: none, first: 1, apply: chmod},
		unix.SYS_CHOWN:  {dirfd: none, path: 0, flags: none, first: 1, apply: chown},
		unix.SYS_LCHOWN: {dirfd: none, path: 0, flags: none, first: 1, apply: chown, noFollow: true},
	}
}
