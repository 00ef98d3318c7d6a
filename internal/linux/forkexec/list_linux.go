package forkexec

import (
	"fmt"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Cell holds a number that is known only in the child, usually a descriptor.
type Cell = *int32

// NewCell returns a cell that holds value until a call stores its result there.
func NewCell(value int) Cell {
	cell := int32(value)
	return &cell
}

// Arg is an argument: a number, an address, or the contents of a Cell.
type Arg struct {
	// pointer also keeps its target from the collector until the fork.
	pointer unsafe.Pointer
	// number is the argument if pointer is nil. Otherwise it is the size of the target, or 0 for a Cell.
	number uintptr
}

// Int passes a number.
func Int[T ~int | ~uint | ~int32 | ~uintptr](n T) Arg { return Arg{number: uintptr(n)} }

// Ptr passes an address.
func Ptr[T any](p *T) Arg { return Arg{unsafe.Pointer(p), unsafe.Sizeof(*p)} }

// Slice passes the address of some elements, of which there is at least one.
func Slice[T any](elements []T) Arg {
	return Arg{unsafe.Pointer(&elements[0]), uintptr(len(elements)) * unsafe.Sizeof(elements[0])}
}

// Str passes a C string. Profiles and arguments are checked for NUL long before this.
func Str(text string) Arg {
	terminated := make([]byte, len(text)+1)
	copy(terminated, text)
	return Slice(terminated)
}

// Strings passes a vector of C strings, which is one block with the strings behind it.
func Strings(words []string) Arg {
	const word = int(unsafe.Sizeof(uintptr(0)))
	start, size := (len(words)+1)*word, 0
	for _, text := range words {
		size += len(text) + 1
	}
	block := make([]uintptr, (start+size)/word+1)
	bytes := unsafe.Slice((*byte)(unsafe.Pointer(&block[0])), len(block)*word)
	for i, text := range words {
		block[i] = uintptr(unsafe.Pointer(&bytes[start]))
		start += copy(bytes[start:], text) + 1
	}
	return Slice(block)
}

// Load passes what cell holds when the call is made.
func Load(cell Cell) Arg { return Arg{pointer: unsafe.Pointer(cell)} }

// Call is one system call.
type Call struct {
	trap   uintptr
	args   [6]Arg
	result Cell
	// tolerated has a bit for each errno after which the list goes on, skip calls later.
	tolerated [2]uint64
	skip      int
	purpose   *Purpose
}

// Into stores the call's result in cell, and returns cell.
func (c *Call) Into(cell Cell) Cell {
	c.result = cell
	return cell
}

// Result returns a new cell for the call's result.
func (c *Call) Result() Cell { return c.Into(NewCell(-1)) }

// Tolerate lets the list go on if the call fails in one of these ways.
func (c *Call) Tolerate(errnos ...unix.Errno) *Call {
	for _, errno := range errnos {
		c.tolerated[errno/64] |= 1 << (errno % 64)
	}
	return c
}

// Purpose says what some calls are for, to explain their failure.
type Purpose struct{ Action, Path string }

// List is a sequence of calls that stops at the first failure.
type List struct {
	calls   []Call
	kept    []Memory
	purpose *Purpose
}

// NewList returns a list with room for about size calls. Inlined, it could put
// the list on a stack, which may move between Lean's look at it and the fork.
//
//go:noinline
func NewList(size int) *List { return &List{calls: make([]Call, 0, size), purpose: &Purpose{}} }

// To gives the purpose of the calls that follow: an action, and any path it acts on.
func (l *List) To(action, path string) { l.purpose = &Purpose{action, path} }

// Add appends a call. The result is valid until the next Add.
func (l *List) Add(trap uintptr, args ...Arg) *Call {
	l.calls = append(l.calls, Call{trap: trap, purpose: l.purpose})
	call := &l.calls[len(l.calls)-1]
	copy(call.args[:], args)
	return call
}

// Close appends the closing of a descriptor.
func (l *List) Close(fd Cell) { l.Add(unix.SYS_CLOSE, Load(fd)) }

// Then appends the calls that add makes, to be skipped if the last call so far
// fails in a way that it tolerates.
func (l *List) Then(add func()) {
	condition := len(l.calls) - 1
	add()
	l.calls[condition].skip = len(l.calls) - 1 - condition
}

// Run makes the calls. It returns errno 0, or the index and errno of the one that failed.
//
//go:nosplit
//go:norace
func (l *List) Run() (int, syscall.Errno) {
	for i := 0; i < len(l.calls); i++ {
		c := &l.calls[i]
		result, _, errno := syscall.RawSyscall6(c.trap, c.args[0].value(), c.args[1].value(), c.args[2].value(),
			c.args[3].value(), c.args[4].value(), c.args[5].value())
		switch {
		case errno == 0 && c.result != nil:
			*c.result = int32(result)
		case errno == 0:
		case errno >= 128 || c.tolerated[errno/64]>>(errno%64)&1 == 0:
			return i, errno
		default:
			i += c.skip
		}
	}
	return 0, 0
}

//go:nosplit
//go:norace
//go:nocheckptr
func (a *Arg) value() uintptr {
	switch {
	case a.pointer == nil:
		return a.number
	case a.number != 0:
		return uintptr(a.pointer)
	}
	return uintptr(*(*int32)(a.pointer))
}

// Error is the failure of one call.
type Error struct {
	Purpose
	Trap  uintptr
	Errno syscall.Errno
}

// Failure explains what Run returned in the child.
func (l *List) Failure(index int, errno syscall.Errno) *Error {
	return &Error{*l.calls[index].purpose, l.calls[index].trap, errno}
}

func (e *Error) Error() string {
	if e.Path == "" {
		return fmt.Sprintf("cannot %s: %v", e.Action, e.Errno)
	}
	return fmt.Sprintf("cannot %s %s: %v", e.Action, e.Path, e.Errno)
}

func (e *Error) Unwrap() error { return e.Errno }
