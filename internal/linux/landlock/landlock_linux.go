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

// Rule allows rights at and beneath a canonical path.
type Rule struct {
	Path   string
	Rights Rights
	// Optional rules are left out if the path is gone, closed or a link.
	Optional bool
}

// Ruleset denies every right that it is not told to allow. Where the kernel can,
// it also keeps signals and abstract sockets within the sandbox.
type Ruleset struct {
	list    *sys.List
	fd      sys.FD
	handled Rights
}

func handledBy(abi ABI) Rights {
	handled := ReadFile | WriteFile | Execute | Connect | List | Change
	if abi < Truncate {
		handled &^= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	if abi < Sockets {
		handled &^= Connect
	}
	return handled
}

// NewRuleset adds the making of a ruleset to list.
func NewRuleset(list *sys.List, abi ABI) *Ruleset {
	attr := unix.LandlockRulesetAttr{Handled_access_fs: uint64(handledBy(abi))}
	if abi >= Scopes {
		attr.Scoped = unix.LANDLOCK_SCOPE_SIGNAL | unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
	}
	return newRuleset(list, attr)
}

// KeptRuleset returns the ruleset that an earlier list has made and kept.
func KeptRuleset(list *sys.List, abi ABI) *Ruleset {
	return &Ruleset{list, sys.Ruleset, handledBy(abi)}
}

// NewSignalScope adds a ruleset that only keeps signals within the process's descendants.
func NewSignalScope(list *sys.List) *Ruleset {
	// Some kernels deny moves between folders under any ruleset that does not allow them.
	const refer = unix.LANDLOCK_ACCESS_FS_REFER
	r := newRuleset(list, unix.LandlockRulesetAttr{Handled_access_fs: refer, Scoped: unix.LANDLOCK_SCOPE_SIGNAL})
	r.Allow(Rule{Path: "/", Rights: refer})
	return r
}

func newRuleset(list *sys.List, attr unix.LandlockRulesetAttr) *Ruleset {
	list.To("make a Landlock ruleset", "")
	fd := list.Add(unix.SYS_LANDLOCK_CREATE_RULESET, sys.Ptr(attr), sys.Int(unsafe.Sizeof(attr))).Returns("ruleset")
	return &Ruleset{list, fd, Rights(attr.Handled_access_fs)}
}

// Keep has the child keep the ruleset, for KeptRuleset.
func (r *Ruleset) Keep() {
	r.list.Add(unix.SYS_FCNTL, r.fd, sys.Int(unix.F_DUPFD_CLOEXEC), sys.Int(0)).Into(sys.Ruleset)
}

// Allow adds a rule.
func (r *Ruleset) Allow(rule Rule) {
	if rule.Rights&r.handled == 0 {
		return
	}
	r.list.To("make a Landlock rule for", rule.Path)
	how := sys.Ptr(unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	open := r.list.Add(unix.SYS_OPENAT2, sys.Int(unix.AT_FDCWD), sys.Str(rule.Path), how, sys.Int(unix.SizeofOpenHow))
	if rule.Optional {
		open.Tolerate(unix.ENOENT, unix.EACCES, unix.ELOOP)
	}
	file := open.Returns("file")
	r.list.Then(func() {
		r.addRule(file, rule.Rights)
		r.list.Close(file)
	})
}

// AllowReopening lets an open file be opened again, through /proc/self/fd, for
// what it is open for and no more.
func (r *Ruleset) AllowReopening(fd sys.FD, openFlags int) {
	r.list.To("make a Landlock rule for a descriptor", "")
	switch openFlags & unix.O_ACCMODE {
	case unix.O_RDONLY:
		r.addRule(fd, ReadFile)
	case unix.O_WRONLY:
		r.addRule(fd, WriteFile)
	case unix.O_RDWR:
		r.addRule(fd, ReadFile|WriteFile)
	}
}

func (r *Ruleset) addRule(file sys.FD, rights Rights) {
	attr := unix.LandlockPathBeneathAttr{Allowed_access: uint64(rights & r.handled)}
	rule := sys.Ptr(attr, sys.Field{Offset: unsafe.Offsetof(attr.Parent_fd), Value: file})
	// EBADFD means a pipe or a socket, which Landlock does not judge.
	r.list.Add(unix.SYS_LANDLOCK_ADD_RULE, r.fd, sys.Int(unix.LANDLOCK_RULE_PATH_BENEATH), rule).Tolerate(unix.EBADFD)
}

// Enforce adds the call that restricts the process. It needs no_new_privs.
func (r *Ruleset) Enforce() {
	r.list.To("enforce the Landlock ruleset", "")
	r.list.Add(unix.SYS_LANDLOCK_RESTRICT_SELF, r.fd)
}
