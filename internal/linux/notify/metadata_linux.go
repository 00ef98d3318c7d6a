package notify

import (
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// change is one system call's way to name a file, and what it does to it.
type change struct {
	// folder, path and flags are the places of those arguments, or none.
	folder, path, flags int
	noFollow            bool
	// apply finds its values from the argument at first on.
	first int
	apply func(c *call, file, first int) error
}

const none = -1

func changeFor(number int32) (change, bool) {
	switch number {
	case unix.SYS_FCHMOD:
		return change{folder: 0, path: none, flags: none, first: 1, apply: chmod}, true
	case unix.SYS_FCHMODAT:
		return change{folder: 0, path: 1, flags: none, first: 2, apply: chmod}, true
	case unix.SYS_FCHOWN:
		return change{folder: 0, path: none, flags: none, first: 1, apply: chown}, true
	case unix.SYS_FCHOWNAT:
		return change{folder: 0, path: 1, flags: 4, first: 2, apply: chown}, true
	case unix.SYS_UTIMENSAT:
		return change{folder: 0, path: 1, flags: 3, first: 2, apply: touch}, true
	case unix.SYS_TRUNCATE:
		return change{folder: none, path: 0, flags: none, first: 1, apply: truncate}, true
	}
	return olderChangeFor(number)
}

func (b *Broker) changeMetadata(c *call) error {
	how, known := changeFor(c.number)
	if !known {
		return unix.ENOSYS
	}
	file, err := how.open(c)
	if err != nil {
		return err
	}
	defer unix.Close(file)
	var stat unix.Stat_t
	if err := unix.Fstat(file, &stat); err != nil {
		return err
	}
	path, err := os.Readlink(byDescriptor(file))
	switch nameless := stat.Nlink == 0 || !strings.HasPrefix(path, "/"); {
	case err != nil:
		return err
	case !nameless && !b.Writable(path):
		return unix.EACCES
	// The supervisor may have capabilities, and must not lend them.
	case int(stat.Uid) != os.Geteuid():
		return unix.EPERM
	case c.number == unix.SYS_TRUNCATE && stat.Mode&unix.S_IWUSR == 0:
		return unix.EACCES
	// A socket's time is what tells the sandbox's own from the host's.
	case c.number == unix.SYS_UTIMENSAT && stat.Mode&unix.S_IFMT == unix.S_IFSOCK:
		return nil
	}
	return how.apply(c, file, how.first)
}

func (how change) open(c *call) (int, error) {
	folder, flags := unix.AT_FDCWD, 0
	if how.folder != none {
		folder = c.int(how.folder)
	}
	if how.flags != none {
		flags = c.int(how.flags)
	} else if how.noFollow {
		flags = unix.AT_SYMLINK_NOFOLLOW
	}
	if how.path == none || c.args[how.path] == 0 && folder != unix.AT_FDCWD {
		return c.descriptor(folder)
	}
	path, err := c.text(how.path)
	if err != nil {
		return -1, err
	}
	return c.lookUp(folder, path, flags)
}

func chmod(c *call, file, first int) error {
	return unix.Chmod(byDescriptor(file), uint32(c.args[first]))
}

func truncate(c *call, file, first int) error {
	// The kernel would go by the supervisor's limit, and not the caller's.
	var limit unix.Rlimit
	if err := unix.Prlimit(int(c.thread), unix.RLIMIT_FSIZE, nil, &limit); err != nil {
		return err
	} else if length := int64(c.args[first]); length > 0 && uint64(length) > limit.Cur {
		return unix.EFBIG
	}
	return unix.Truncate(byDescriptor(file), int64(c.args[first]))
}

func chown(c *call, file, first int) error {
	uid, gid := c.int(first), c.int(first+1)
	if uid != -1 && uid != os.Geteuid() || gid != -1 && gid != os.Getegid() {
		return unix.EPERM
	}
	return unix.Fchownat(file, "", uid, gid, unix.AT_EMPTY_PATH)
}

func touch(c *call, file, first int) error {
	var times []unix.Timespec
	if c.args[first] != 0 {
		data, err := c.readAll(first, int(unsafe.Sizeof([2]unix.Timespec{})))
		if err != nil {
			return err
		}
		times = unsafe.Slice((*unix.Timespec)(unsafe.Pointer(&data[0])), 2)
	}
	return unix.UtimesNanoAt(file, "", times, unix.AT_EMPTY_PATH)
}
