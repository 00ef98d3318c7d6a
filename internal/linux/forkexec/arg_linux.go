package forkexec

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/forkexec/child"
)

// Arg is an argument of a system call: a number, a descriptor, or the address of some bytes.
type Arg struct {
	kind  child.Kind
	value uint64
	// The rest describes what an address points to.
	data     string
	isString bool
	fields   []Field
}

// FD is an argument that stands for a descriptor in the child, whose number only the child knows.
type FD = Arg

// The descriptors that a child keeps from one list to the next. See package child.
var (
	Supervisor   = FD{kind: child.Kept, value: child.Requests}
	Events       = FD{kind: child.Kept, value: child.Events}
	ChildSignals = FD{kind: child.Kept, value: child.ChildSignals}
	Terminal     = FD{kind: child.Kept, value: child.Terminal}
	ChildList    = FD{kind: child.Kept, value: child.ChildList}
	Ruleset      = FD{kind: child.Kept, value: child.Ruleset}
	Pid          = FD{kind: child.Kept, value: child.Pid}
)

// Int passes a number.
func Int[T ~int | ~uint | ~int32 | ~uint32 | ~uintptr](n T) Arg { return Arg{value: uint64(n)} }

// Str passes a C string. Profiles and arguments are checked for NUL long before this.
func Str(text string) Arg { return Arg{kind: child.Address, data: text, isString: true} }

// Bytes passes the address of a copy of data.
func Bytes(data []byte) Arg { return Arg{kind: child.Address, data: string(data)} }

// Flat lists the kernel's types that a call may be given. None holds a pointer.
type Flat interface {
	int32 | uint64 | [4]uint64 | unix.OpenHow | unix.MountAttr | unix.Rlimit | unix.CapUserHeader |
		[2]unix.CapUserData | unix.LandlockRulesetAttr | unix.LandlockPathBeneathAttr
}

// Field is a pointer or a descriptor within a struct, which the child fills in just before the call.
type Field struct {
	Offset uintptr
	Value  Arg
}

// Ptr passes the address of a copy of value.
func Ptr[T Flat](value T, fields ...Field) Arg { return structOf(value, fields...) }

// structOf is Ptr for any type. Each pointer in value must be nil, and be given as a field.
func structOf[T any](value T, fields ...Field) Arg {
	return Arg{kind: child.Address, data: string(bytesOf(&value)), fields: fields}
}

func bytesOf[T any](p *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(p)), unsafe.Sizeof(*p)) }

// Strings passes a vector of C strings that ends with NULL, as execve takes.
func Strings(words []string) Arg {
	const pointerSize = unsafe.Sizeof(uintptr(0))
	fields := make([]Field, len(words))
	for i, word := range words {
		fields[i] = Field{uintptr(i) * pointerSize, Str(word)}
	}
	return Arg{kind: child.Address, data: string(make([]byte, uintptr(len(words)+1)*pointerSize)), fields: fields}
}

// BPF passes a struct sock_fprog for a compiled filter.
func BPF(filter []byte) Arg {
	program := unix.SockFprog{Len: uint16(len(filter) / unix.SizeofSockFilter)}
	return structOf(program, Field{unsafe.Offsetof(program.Filter), Bytes(filter)})
}

// rightsMessage passes a struct msghdr that carries a descriptor to the parent.
func rightsMessage(fd FD, number int) Arg {
	payload := structOf(child.Reply{Sent: int32(number)})
	var vector unix.Iovec
	vector.SetLen(len(payload.data))

	rights := Bytes(unix.UnixRights(0))
	rights.fields = []Field{{uintptr(unix.CmsgLen(0)), fd}}

	header := unix.Msghdr{Iovlen: 1}
	header.SetControllen(len(rights.data))
	return structOf(header,
		Field{unsafe.Offsetof(header.Iov), structOf(vector, Field{unsafe.Offsetof(vector.Base), payload})},
		Field{unsafe.Offsetof(header.Control), rights})
}
