package landlock

import (
	"unsafe"

	"golang.org/x/sys/unix"

	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
)

// Version asks the kernel.
func Version() ABI {
	version, _, errno := unix.RawSyscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	return ABI(version)
}

// Rights is a set of things that may be done to files.
type Rights uint64

// The rights on a file, or on every file beneath a folder.
const (
	ReadFile  Rights = unix.LANDLOCK_ACCESS_FS_READ_FILE
	WriteFile Rights = unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
	Execute   Rights = unix.LANDLOCK_ACCESS_FS_EXECUTE
	// Connect is needed only for a socket whose server is outside the sandbox.
	Connect Rights = unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
)

// The rights that only a folder can have.
const (
	List   Rights = unix.LANDLOCK_ACCESS_FS_READ_DIR
	Change Rights = unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE | unix.LANDLOCK_ACCESS_FS_REFER |
		unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_SYM |
		unix.LANDLOCK_ACCESS_FS_MAKE_SOCK | unix.LANDLOCK_ACCESS_FS_MAKE_FIFO |
		unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK
)

// Ruleset denies every right that it is not told to allow. Where the kernel can,
// it also keeps signals and abstract sockets within the sandbox.
type Ruleset struct {
	list    *sys.List
	fd      sys.Cell
	handled Rights
}

// NewRuleset adds the making of a ruleset to list.
func NewRuleset(list *sys.List, abi ABI) *Ruleset {
	handled := ReadFile | WriteFile | Execute | Connect | List | Change
	if abi < Truncate {
		handled &^= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	if abi < Sockets {
		handled &^= Connect
	}
	attr := &unix.LandlockRulesetAttr{Handled_access_fs: uint64(handled)}
	if abi >= Scopes {
		attr.Scoped = unix.LANDLOCK_SCOPE_SIGNAL | unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
	}
	return newRuleset(list, attr)
}

// NewSignalScope adds a ruleset that only keeps signals within the process's descendants.
func NewSignalScope(list *sys.List) *Ruleset {
	// Some kernels deny moves between folders under any ruleset that does not allow them.
	const refer = unix.LANDLOCK_ACCESS_FS_REFER
	r := newRuleset(list, &unix.LandlockRulesetAttr{Handled_access_fs: refer, Scoped: unix.LANDLOCK_SCOPE_SIGNAL})
	r.AllowPath("/", refer)
	return r
}

func newRuleset(list *sys.List, attr *unix.LandlockRulesetAttr) *Ruleset {
	list.To("make a Landlock ruleset", "")
	fd := list.Add(unix.SYS_LANDLOCK_CREATE_RULESET, sys.Ptr(attr), sys.Int(unsafe.Sizeof(*attr))).Result()
	return &Ruleset{list, fd, Rights(attr.Handled_access_fs)}
}

// FD returns the ruleset's descriptor.
func (r *Ruleset) FD() sys.Cell { return r.fd }

// AllowPath allows rights at and beneath a canonical path. If opening it fails
// in one of the tolerated ways, it stays denied.
func (r *Ruleset) AllowPath(path string, rights Rights, tolerated ...unix.Errno) {
	r.list.To("make a Landlock rule for", path)
	how := &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	r.allow(rights, tolerated, unix.SYS_OPENAT2, sys.Int(unix.AT_FDCWD), sys.Str(path), sys.Ptr(how), sys.Int(unix.SizeofOpenHow))
}

// AllowReopening lets an open file be opened again, through /proc/self/fd, for
// what it is open for and no more.
func (r *Ruleset) AllowReopening(fd sys.Cell, openFlags int) {
	r.list.To("make a Landlock rule for a descriptor", "")
	rights := map[int]Rights{unix.O_RDONLY: ReadFile, unix.O_WRONLY: WriteFile, unix.O_RDWR: ReadFile | WriteFile}[openFlags&unix.O_ACCMODE]
	r.allow(rights, nil, unix.SYS_FCNTL, sys.Load(fd), sys.Int(unix.F_DUPFD_CLOEXEC))
}

// allow gives rights on the file that a call opens.
func (r *Ruleset) allow(rights Rights, tolerated []unix.Errno, open uintptr, args ...sys.Arg) {
	attr := &unix.LandlockPathBeneathAttr{Allowed_access: uint64(rights & r.handled)}
	if attr.Allowed_access == 0 {
		return
	}
	r.list.Add(open, args...).Tolerate(tolerated...).Into(&attr.Parent_fd)
	r.list.Then(func() {
		// EBADFD means a pipe or a socket, which Landlock does not judge.
		r.list.Add(unix.SYS_LANDLOCK_ADD_RULE, sys.Load(r.fd), sys.Int(unix.LANDLOCK_RULE_PATH_BENEATH), sys.Ptr(attr)).Tolerate(unix.EBADFD)
		r.list.Close(&attr.Parent_fd)
	})
}

// Enforce adds to list the call that restricts the process. It needs no_new_privs.
func (r *Ruleset) Enforce(list *sys.List) {
	list.To("enforce the Landlock ruleset", "")
	list.Add(unix.SYS_LANDLOCK_RESTRICT_SELF, sys.Load(r.fd))
}
