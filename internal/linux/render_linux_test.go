package linux

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
	"github.com/carrel-sandbox/carrel/seccomp"
)

// This file prints calls much as strace does.

type format func(sys.Operand) string

type signature struct {
	name string
	args []format
}

func call(name string, args ...format) signature { return signature{name, args} }

func number(o sys.Operand) string {
	switch {
	case o.Name != "":
		return "<" + o.Name + ">"
	case int64(o.Number) == unix.AT_FDCWD:
		return "CWD"
	}
	return strconv.FormatInt(int64(o.Number), 10)
}

func octal(o sys.Operand) string { return fmt.Sprintf("%#o", o.Number) }

func text(o sys.Operand) string {
	if o.Data == nil {
		return "NULL"
	}
	before, _, _ := bytes.Cut(o.Data, []byte{0})
	return strconv.Quote(string(before))
}

func vector(o sys.Operand) string {
	var words []string
	for offset := uintptr(0); o.Fields[offset].Data != nil; offset += 8 {
		words = append(words, text(o.Fields[offset]))
	}
	return "[" + strings.Join(words, ", ") + "]"
}

// word returns one of the 64-bit fields of a struct.
func word(o sys.Operand, index int) sys.Operand {
	return sys.Operand{Number: binary.NativeEndian.Uint64(o.Data[8*index:])}
}

// fields formats a struct whose fields all have 64 bits.
func fields(formats ...format) format {
	return func(o sys.Operand) string {
		var parts []string
		for i, f := range formats {
			parts = append(parts, f(word(o, i)))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	}
}

// oneOf takes names and values in turn.
func oneOf(table ...any) format {
	return func(o sys.Operand) string {
		for i := 0; i < len(table); i += 2 {
			if fmt.Sprint(table[i+1]) == number(o) {
				return fmt.Sprint(table[i])
			}
		}
		return number(o)
	}
}

// bits takes names and masks in turn. An earlier mask hides a later one within it.
func bits(table ...any) format {
	return func(o sys.Operand) string {
		var names []string
		rest := o.Number
		for i := 0; i < len(table); i += 2 {
			if mask, _ := strconv.ParseUint(fmt.Sprint(table[i+1]), 10, 64); rest&mask == mask {
				names = append(names, fmt.Sprint(table[i]))
				rest &^= mask
			}
		}
		if rest != 0 || len(names) == 0 {
			names = append(names, strconv.FormatUint(rest, 10))
		}
		return strings.Join(names, "|")
	}
}

var (
	openFlags = bits("WRONLY", unix.O_WRONLY, "RDWR", unix.O_RDWR, "CREAT", unix.O_CREAT, "EXCL", unix.O_EXCL, "NOCTTY", unix.O_NOCTTY,
		"PATH", unix.O_PATH, "NOFOLLOW", unix.O_NOFOLLOW, "DIRECTORY", unix.O_DIRECTORY, "NONBLOCK", unix.O_NONBLOCK, "CLOEXEC", unix.O_CLOEXEC)
	atFlags = bits("CLONE", unix.OPEN_TREE_CLONE, "EMPTY_PATH", unix.AT_EMPTY_PATH, "RECURSIVE", unix.AT_RECURSIVE,
		"CLOEXEC", unix.OPEN_TREE_CLOEXEC)
	mountAttributes = bits("RDONLY", unix.MOUNT_ATTR_RDONLY, "NOSUID", unix.MOUNT_ATTR_NOSUID, "NODEV", unix.MOUNT_ATTR_NODEV,
		"NOEXEC", unix.MOUNT_ATTR_NOEXEC)
	landlockRights = bits("READ_FILE", unix.LANDLOCK_ACCESS_FS_READ_FILE, "READ_DIR", unix.LANDLOCK_ACCESS_FS_READ_DIR,
		"EXECUTE", unix.LANDLOCK_ACCESS_FS_EXECUTE, "WRITE_FILE", unix.LANDLOCK_ACCESS_FS_WRITE_FILE,
		"TRUNCATE", unix.LANDLOCK_ACCESS_FS_TRUNCATE, "MAKE_*|REMOVE_*|REFER", 0x3ff0, "RESOLVE_UNIX", unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX)
	closeOnExec    = oneOf("CLOEXEC", 1)
	namespaceFlags = bits("NEWNS", unix.CLONE_NEWNS, "NEWNET", unix.CLONE_NEWNET, "NEWIPC", unix.CLONE_NEWIPC,
		"NEWUTS", unix.CLONE_NEWUTS, "NEWCGROUP", unix.CLONE_NEWCGROUP)
)

func landlockRule(o sys.Operand) string {
	return "{" + landlockRights(word(o, 0)) + ", " + number(o.Fields[8]) + "}"
}

func sentDescriptor(o sys.Operand) string {
	return "SCM_RIGHTS " + number(o.Fields[unsafe.Offsetof(unix.Msghdr{}.Control)].Fields[uintptr(unix.CmsgLen(0))])
}

func filterName(o sys.Operand) string {
	size := int(binary.NativeEndian.Uint16(o.Data)) * unix.SizeofSockFilter
	got := o.Fields[unsafe.Offsetof(unix.SockFprog{}.Filter)].Data[:size]
	for _, filter := range []seccomp.Filter{seccomp.Namespaces, seccomp.Writes} {
		if want, _ := filter.Program(runtime.GOARCH); bytes.Equal(got, want) {
			return "the filter " + strconv.Quote(string(filter))
		}
	}
	return "an unknown filter"
}

func hidden(sys.Operand) string { return "" }

var signatures = map[uintptr]signature{
	unix.SYS_CAPSET: call("capset", hidden, fields(number, number, number)),
	unix.SYS_CHDIR:  call("chdir", text),
	unix.SYS_CLOSE:  call("close", number),
	unix.SYS_DUP3:   call("dup3", number, number),
	unix.SYS_EXECVE: call("execve", text, vector, vector),
	unix.SYS_FCHDIR: call("fchdir", number),
	unix.SYS_FCNTL:  call("fcntl", number, oneOf("DUPFD_CLOEXEC", unix.F_DUPFD_CLOEXEC), number),
	unix.SYS_FSCONFIG: call("fsconfig", number,
		oneOf("SET_STRING", unix.FSCONFIG_SET_STRING, "CMD_CREATE", unix.FSCONFIG_CMD_CREATE), text, text),
	unix.SYS_FSMOUNT:           call("fsmount", number, closeOnExec, mountAttributes),
	unix.SYS_FSOPEN:            call("fsopen", text, closeOnExec),
	unix.SYS_LANDLOCK_ADD_RULE: call("landlock_add_rule", number, hidden, landlockRule),
	unix.SYS_LANDLOCK_CREATE_RULESET: call("landlock_create_ruleset", fields(landlockRights, number,
		bits("SCOPE_SIGNAL", unix.LANDLOCK_SCOPE_SIGNAL, "SCOPE_ABSTRACT_UNIX_SOCKET", unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET))),
	unix.SYS_LANDLOCK_RESTRICT_SELF: call("landlock_restrict_self", number),
	unix.SYS_MKDIRAT:                call("mkdirat", number, text, octal),
	unix.SYS_MKNODAT:                call("mknodat", number, text, octal),
	unix.SYS_MOUNT:                  call("mount", text, text, text, bits("REC", unix.MS_REC, "PRIVATE", unix.MS_PRIVATE)),
	unix.SYS_MOUNT_SETATTR:          call("mount_setattr", number, text, atFlags, fields(mountAttributes, mountAttributes)),
	unix.SYS_MOVE_MOUNT:             call("move_mount", number, text, number, text),
	unix.SYS_OPENAT:                 call("openat", number, text, openFlags),
	unix.SYS_OPENAT2: call("openat2", number, text,
		fields(openFlags, octal, bits("NO_SYMLINKS", unix.RESOLVE_NO_SYMLINKS, "NO_MAGICLINKS", unix.RESOLVE_NO_MAGICLINKS))),
	unix.SYS_OPEN_TREE:  call("open_tree", number, text, atFlags),
	unix.SYS_PIVOT_ROOT: call("pivot_root", text, text),
	unix.SYS_PRCTL: call("prctl", oneOf("SET_DUMPABLE", unix.PR_SET_DUMPABLE, "CAPBSET_DROP", unix.PR_CAPBSET_DROP,
		"SET_NO_NEW_PRIVS", unix.PR_SET_NO_NEW_PRIVS), number),
	unix.SYS_PRLIMIT64:      call("prlimit", number, oneOf("NOFILE", unix.RLIMIT_NOFILE), fields(number, number)),
	unix.SYS_RT_SIGACTION:   call("sigaction", number, fields(oneOf("SIG_DFL", 0, "SIG_IGN", 1))),
	unix.SYS_RT_SIGPROCMASK: call("sigprocmask", oneOf("SETMASK", unix.SIG_SETMASK), fields(number)),
	unix.SYS_SECCOMP: call("seccomp", oneOf("SET_MODE_FILTER", unix.SECCOMP_SET_MODE_FILTER),
		bits("NEW_LISTENER", unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, "WAIT_KILLABLE_RECV", unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV),
		filterName),
	unix.SYS_SENDMSG:     call("sendmsg", number, sentDescriptor),
	unix.SYS_SETHOSTNAME: call("sethostname", text),
	unix.SYS_SETPGID:     call("setpgid", number, number),
	unix.SYS_SETSID:      call("setsid"),
	unix.SYS_SIGNALFD4:   call("signalfd", number, fields(bits("SIGCHLD", uint64(1)<<(unix.SIGCHLD-1)))),
	unix.SYS_SOCKET: call("socket", oneOf("INET", unix.AF_INET, "INET6", unix.AF_INET6, "NETLINK", unix.AF_NETLINK),
		bits("RAW", unix.SOCK_RAW, "STREAM", unix.SOCK_STREAM, "DGRAM", unix.SOCK_DGRAM, "NONBLOCK", unix.SOCK_NONBLOCK, "CLOEXEC", unix.SOCK_CLOEXEC)),
	unix.SYS_SYMLINKAT: call("symlinkat", text, number, text),
	unix.SYS_UMOUNT2:   call("umount2", text, bits("DETACH", unix.MNT_DETACH)),
	unix.SYS_UNLINKAT:  call("unlinkat", number, text),
	unix.SYS_UNSHARE:   call("unshare", namespaceFlags),
	unix.SYS_WRITE:     call("write", number, text),
}

func renderCall(t *testing.T, c sys.Listed) string {
	s, known := signatures[c.Trap]
	if !known {
		t.Fatalf("add system call %d to the table of signatures", c.Trap)
	}
	var args []string
	for i, f := range s.args {
		if arg := f(c.Args[i]); arg != "" {
			args = append(args, arg)
		}
	}
	line := s.name + "(" + strings.Join(args, ", ") + ")"
	if c.Result != "" {
		line = "<" + c.Result + "> = " + line
	}
	for _, errno := range c.Tolerated {
		line += " or " + unix.ErrnoName(errno)
	}
	return line
}

// isRun is true of neighbours that differ only in a number that counts up: a signal or a capability.
func isRun(a, b sys.Listed) bool {
	dropsCapability := func(c sys.Listed) bool { return c.Trap == unix.SYS_PRCTL && c.Args[0].Number == unix.PR_CAPBSET_DROP }
	return dropsCapability(a) && dropsCapability(b) && b.Args[1].Number == a.Args[1].Number+1 ||
		a.Trap == unix.SYS_RT_SIGACTION && b.Trap == a.Trap && b.Args[0].Number == a.Args[0].Number+1
}

func render(t *testing.T, calls []sys.Listed) string {
	var out strings.Builder
	var purpose sys.Purpose
	skippedUntil := -1
	for i, c := range calls {
		if c.Purpose != purpose {
			purpose = c.Purpose
			fmt.Fprintf(&out, "\n# %s\n", strings.TrimSpace(c.Action+" "+c.Path))
		}
		indent := ""
		if i <= skippedUntil {
			indent = "    "
		}
		if len(c.Tolerated) > 0 {
			skippedUntil = max(skippedUntil, i+c.Skip)
		}
		continuesRun := i > 0 && isRun(calls[i-1], c)
		switch {
		case !continuesRun || i+1 == len(calls) || !isRun(c, calls[i+1]):
			out.WriteString(indent + renderCall(t, c) + "\n")
		case i < 2 || !isRun(calls[i-2], calls[i-1]):
			out.WriteString(indent + "...\n")
		}
	}
	return out.String()
}
