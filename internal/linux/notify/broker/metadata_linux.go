package broker

import (
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/notify"
)

// change describes a system call that changes metadata: how it names a file, and what it does to it.
type change struct {
	// dirfd, path and flags are the indexes of those arguments, or none.
	dirfd, path, flags int
	noFollow           bool
	// first is the index of the first argument that holds a new value.
	first int
	apply func(c *notify.Call, file, first int) error
}

const none = notify.NoArg

func changes() map[int]change {
	return map[int]change{
		unix.SYS_FCHMOD:    {dirfd: 0, path: none, flags: none, first: 1, apply: chmod},
		unix.SYS_FCHMODAT:  {dirfd: 0, path: 1, flags: none, first: 2, apply: chmod},
		unix.SYS_FCHOWN:    {dirfd: 0, path: none, flags: none, first: 1, apply: chown},
		unix.SYS_FCHOWNAT:  {dirfd: 0, path: 1, flags: 4, first: 2, apply: chown},
		unix.SYS_UTIMENSAT: {dirfd: 0, path: 1, flags: 3, first: 2, apply: touch(nanoseconds)},
		unix.SYS_TRUNCATE:  {dirfd: none, path: 0, flags: none, first: 1, apply: truncate},

		unix.SYS_SETXATTR:     {dirfd: none, path: 0, flags: none, first: 1, apply: setAttribute},
		unix.SYS_LSETXATTR:    {dirfd: none, path: 0, flags: none, first: 1, apply: setAttribute, noFollow: true},
		unix.SYS_FSETXATTR:    {dirfd: 0, path: none, flags: none, first: 1, apply: setAttribute},
		unix.SYS_REMOVEXATTR:  {dirfd: none, path: 0, flags: none, first: 1, apply: removeAttribute},
		unix.SYS_LREMOVEXATTR: {dirfd: none, path: 0, flags: none, first: 1, apply: removeAttribute, noFollow: true},
		unix.SYS_FREMOVEXATTR: {dirfd: 0, path: none, flags: none, first: 1, apply: removeAttribute},
	}
}

func (b *Broker) changeMetadata(c *notify.Call, how change) error {
	file, err := how.open(c)
	if err != nil {
		return err
	}
	defer unix.Close(file)
	stat, path, err := describe(file)
	if err != nil {
		return err
	}
	nameless := stat.Nlink == 0 || !strings.HasPrefix(path, "/")
	switch {
	case !nameless && !b.Writable(path):
		return unix.EACCES
	// The supervisor may have capabilities, and must not lend them.
	case int(stat.Uid) != os.Geteuid():
		return unix.EPERM
	case c.Number() == unix.SYS_TRUNCATE && stat.Mode&unix.S_IWUSR == 0:
		return unix.EACCES
	}
	return how.apply(c, file, how.first)
}

func (how change) open(c *notify.Call) (int, error) {
	dirfd := unix.AT_FDCWD
	if how.dirfd != none {
		dirfd = c.Int(how.dirfd)
	}
	flags := 0
	if how.flags != none {
		flags = c.Int(how.flags)
	} else if how.noFollow {
		flags = unix.AT_SYMLINK_NOFOLLOW
	}
	if how.path == none || c.Arg(how.path) == 0 && dirfd != unix.AT_FDCWD {
		return c.OpenFD(dirfd)
	}
	path, err := c.Text(how.path)
	if err != nil {
		return -1, err
	}
	return c.OpenPath(dirfd, path, flags)
}

func chmod(c *notify.Call, file, first int) error {
	return unix.Chmod(notify.PathOfFD(file), uint32(c.Arg(first)))
}

func truncate(c *notify.Call, file, first int) error {
	// The kernel would go by the supervisor's limit, and not the caller's.
	var limit unix.Rlimit
	if err := unix.Prlimit(c.Thread(), unix.RLIMIT_FSIZE, nil, &limit); err != nil {
		return err
	}
	length := int64(c.Arg(first))
	if length > 0 && uint64(length) > limit.Cur {
		return unix.EFBIG
	}
	return unix.Truncate(notify.PathOfFD(file), length)
}

func chown(c *notify.Call, file, first int) error {
	uid, gid := c.Int(first), c.Int(first+1)
	if uid != -1 && uid != os.Geteuid() || gid != -1 && !isOwnGroup(gid) {
		return unix.EPERM
	}
	return unix.Fchownat(file, "", uid, gid, unix.AT_EMPTY_PATH)
}

func isOwnGroup(gid int) bool {
	groups, _ := os.Getgroups() // without them, only the first counts
	return gid == os.Getegid() || slices.Contains(groups, gid)
}

// nanoseconds reads two of struct timespec.
func nanoseconds(memory notify.Memory, address uint64) ([]unix.Timespec, error) {
	times := make([]unix.Timespec, 2)
	return times, memory.Load(address, times)
}

// touch sets a file's times, which each call spells in a way of its own.
func touch(read func(notify.Memory, uint64) ([]unix.Timespec, error)) func(*notify.Call, int, int) error {
	return func(c *notify.Call, file, first int) error {
		// A socket's time is what tells the sandbox's own from the host's.
		var stat unix.Stat_t
		if err := unix.Fstat(file, &stat); err != nil || stat.Mode&unix.S_IFMT == unix.S_IFSOCK {
			return err
		}
		if c.Arg(first) == 0 {
			return unix.UtimesNanoAt(file, "", nil, unix.AT_EMPTY_PATH)
		}
		memory, err := c.OpenMemory()
		if err != nil {
			return err
		}
		defer memory.Close()
		times, err := read(memory, c.Arg(first))
		if err != nil {
			return err
		}
		return unix.UtimesNanoAt(file, "", times, unix.AT_EMPTY_PATH)
	}
}

// attributeName allows only the extended attributes that a file's owner can set without a capability.
func attributeName(c *notify.Call, arg int) (string, error) {
	name, err := c.Text(arg)
	if err == nil && !strings.HasPrefix(name, "user.") && !strings.HasPrefix(name, "system.posix_acl_") {
		err = unix.EOPNOTSUPP
	}
	return name, err
}

func setAttribute(c *notify.Call, file, first int) error {
	const maxSize = 64 << 10
	name, err := attributeName(c, first)
	if err != nil {
		return err
	}
	size := c.Arg(first + 2)
	if size > maxSize {
		return unix.E2BIG
	}
	var value []byte
	if size > 0 {
		value, err = c.Bytes(first+1, int(size))
		if err != nil {
			return err
		}
	}
	return unix.Setxattr(notify.PathOfFD(file), name, value, c.Int(first+3))
}

func removeAttribute(c *notify.Call, file, first int) error {
	name, err := attributeName(c, first)
	if err != nil {
		return err
	}
	return unix.Removexattr(notify.PathOfFD(file), name)
}
