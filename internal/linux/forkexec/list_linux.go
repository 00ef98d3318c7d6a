package forkexec

import (
	"bytes"
	"fmt"
	"slices"
	"sort"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/forkexec/child"
)

// List is a sequence of system calls that stops at the first failure. The zero value is empty.
type List struct {
	calls   []child.Call
	patches []child.Patch
	data    []byte
	// slots and passedNames name the descriptors that the calls open, and those that the parent passes.
	slots, passedNames []string
	passed             []int
	// sent are the descriptors that the child sends back, in order.
	sent     []FD
	purposes []purposeFrom
}

// Purpose says what some calls are for, to explain their failure.
type Purpose struct{ Action, Path string }

// purposeFrom is the purpose of the calls from an index on.
type purposeFrom struct {
	Purpose
	first int
}

// Grow makes room for about this many more calls. Growing step by step would touch twice as many new pages.
func (l *List) Grow(calls int) {
	const dataPerCall, callsPerPurpose = 32, 4
	l.calls = withRoom(l.calls, calls)
	l.data = withRoom(l.data, calls*dataPerCall)
	l.purposes = withRoom(l.purposes, calls/callsPerPurpose)
}

// withRoom is slices.Grow, except that it does not touch the new pages to clear them.
func withRoom[T any](elements []T, more int) []T {
	return append(make([]T, 0, len(elements)+more), elements...)
}

// To gives the purpose of the calls that follow: an action, and any path that it acts on.
func (l *List) To(action, path string) {
	l.purposes = append(l.purposes, purposeFrom{Purpose{action, path}, len(l.calls)})
}

// Call is a system call in a List.
type Call struct {
	list  *List
	index int
}

// Add appends a call.
func (l *List) Add(trap uintptr, args ...Arg) Call {
	call := child.Call{Trap: uint16(trap), FirstPatch: uint32(len(l.patches))}
	for i, arg := range args {
		call.Kinds[i] = arg.kind
		call.Values[i] = l.place(arg)
	}
	call.Patches = uint32(len(l.patches)) - call.FirstPatch
	l.calls = append(l.calls, call)
	return Call{l, len(l.calls) - 1}
}

// place copies what an argument points to into the list's data, and returns the argument's value.
func (l *List) place(arg Arg) uint64 {
	if arg.kind != child.Address {
		return arg.value
	}
	const alignment = 8
	for !arg.isString && len(l.data)%alignment != 0 {
		l.data = append(l.data, 0)
	}
	offset := uint32(len(l.data))
	l.data = append(l.data, arg.data...)
	if arg.isString {
		l.data = append(l.data, 0)
	}
	for _, field := range arg.fields {
		value := uint32(l.place(field.Value))
		l.patches = append(l.patches, child.Patch{Offset: offset + uint32(field.Offset), Kind: field.Value.kind, Value: value})
	}
	return uint64(offset)
}

// Returns names the descriptor that the call returns. The child closes it at the end of the list.
func (c Call) Returns(name string) FD {
	c.list.slots = append(c.list.slots, name)
	return c.Into(FD{kind: child.Slot, value: uint64(len(c.list.slots) - 1)})
}

// Rename gives a descriptor that a call returns a more telling name.
func (l *List) Rename(fd FD, name string) { l.slots[fd.value] = name }

// Into stores the call's result in fd, such as one that the child keeps.
func (c Call) Into(fd FD) FD {
	call := &c.list.calls[c.index]
	call.ResultKind = fd.kind
	call.Result = uint32(fd.value)
	return fd
}

// Tolerate lets the list go on if the call fails in one of these ways.
func (c Call) Tolerate(errnos ...unix.Errno) Call {
	for _, errno := range errnos {
		c.list.calls[c.index].Tolerated[errno/64] |= 1 << (errno % 64)
	}
	return c
}

// Then appends the calls that add makes. They are skipped if the last call so far fails in a way that it tolerates.
func (l *List) Then(add func()) {
	condition := len(l.calls) - 1
	add()
	l.calls[condition].Skip = uint32(len(l.calls) - 1 - condition)
}

// Close closes a descriptor before the list ends, so that a long list does not hold thousands.
func (l *List) Close(fd FD) { l.Add(unix.SYS_CLOSE, fd) }

// WriteFile writes text to a file that exists, such as a setting in /proc, and returns the call that writes.
// That is skipped if the file cannot be opened for one of the tolerated reasons.
func (l *List) WriteFile(path, text string, tolerated ...unix.Errno) (write Call) {
	open := l.Add(unix.SYS_OPENAT, Int(unix.AT_FDCWD), Str(path), Int(unix.O_WRONLY|unix.O_CLOEXEC))
	file := open.Tolerate(tolerated...).Returns("file")
	l.Then(func() { write = l.Add(unix.SYS_WRITE, file, Str(text), Int(len(text))) })
	return write
}

// Pass gives the child a copy of one of this process's descriptors, which must stay open until the list is sent.
func (l *List) Pass(name string, fd int) FD {
	l.passed = append(l.passed, fd)
	l.passedNames = append(l.passedNames, name)
	return FD{kind: child.Passed, value: uint64(len(l.passed) - 1)}
}

// Send has the child send a copy of a descriptor back. It arrives in the Result.
func (l *List) Send(fd FD) {
	l.sent = append(l.sent, fd)
	// seccomp.Brokered traps sendmsg with any other flags, and no one could answer before its listener is sent.
	const untrapped = 1 << 32 // the kernel ignores the upper half
	l.Add(unix.SYS_SENDMSG, Supervisor, rightsMessage(fd, len(l.sent)), Int(untrapped))
}

// encode returns the parts of a program for package child. The calls are by far the largest, and are not copied.
func (l *List) encode() (parts [3][]byte, size int) {
	// An even number of slots keeps the data aligned.
	slots := len(l.slots) + len(l.slots)%2
	header := child.Header{Calls: uint32(len(l.calls)), Patches: uint32(len(l.patches)), Slots: uint32(slots)}
	const closed = 0xff // four of these are -1
	rest := slices.Concat(bytesOfAll(l.patches), bytes.Repeat([]byte{closed}, 4*slots), l.data)
	parts = [3][]byte{bytesOf(&header), bytesOfAll(l.calls), rest}
	return parts, len(parts[0]) + len(parts[1]) + len(parts[2])
}

func bytesOfAll[T any](elements []T) []byte {
	var one T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(elements))), uintptr(len(elements))*unsafe.Sizeof(one))
}

func (l *List) purposeOf(call int) Purpose {
	next := sort.Search(len(l.purposes), func(i int) bool { return l.purposes[i].first > call })
	if next == 0 {
		return Purpose{}
	}
	return l.purposes[next-1].Purpose
}

// Error is the failure of one call.
type Error struct {
	Purpose
	Trap  uintptr
	Errno syscall.Errno
}

func (e *Error) Error() string {
	switch {
	case e.Action == "":
		return e.Errno.Error()
	case e.Path == "":
		return fmt.Sprintf("cannot %s: %v", e.Action, e.Errno)
	}
	return fmt.Sprintf("cannot %s %s: %v", e.Action, e.Path, e.Errno)
}

func (e *Error) Unwrap() error { return e.Errno }
