package forkexec

import (
	"syscall"

	"github.com/carrel-sandbox/carrel/internal/linux/forkexec/child"
)

// This file reads a list back as the child would, so that a test can print it for people to audit.

// Listed is one call of a List.
type Listed struct {
	Purpose
	Trap uintptr
	Args [6]Operand
	// Result names the descriptor that the call returns, if that is kept.
	Result string
	// After one of the Tolerated errors, the next Skip calls are left out.
	Tolerated []syscall.Errno
	Skip      int
}

// Operand is an argument, or a field that the child fills in.
type Operand struct {
	Number uint64
	// Name is set for a descriptor.
	Name string
	// Data is set for an address, and holds the list's data from there on. Fields are by their offset in it.
	Data   []byte
	Fields map[uintptr]Operand
}

// Listing returns the calls in order.
func (l *List) Listing() []Listed {
	all := make([]Listed, len(l.calls))
	for i, call := range l.calls {
		listed := Listed{Purpose: l.purposeOf(i), Trap: uintptr(call.Trap), Skip: int(call.Skip)}
		patches := l.patches[call.FirstPatch:][:call.Patches]
		for n := range call.Values {
			listed.Args[n] = l.operand(call.Kinds[n], call.Values[n], patches)
		}
		listed.Result = l.operand(call.ResultKind, uint64(call.Result), nil).Name
		for errno := range syscall.Errno(128) {
			if call.Tolerated[errno/64]>>(errno%64)&1 == 1 {
				listed.Tolerated = append(listed.Tolerated, errno)
			}
		}
		all[i] = listed
	}
	return all
}

func (l *List) operand(kind child.Kind, value uint64, patches []child.Patch) Operand {
	switch kind {
	case child.Number:
		return Operand{Number: value}
	case child.Slot:
		return Operand{Name: l.slots[value]}
	case child.Passed:
		return Operand{Name: l.passedNames[value]}
	case child.Kept:
		return Operand{Name: [...]string{
			child.Requests: "supervisor", child.Events: "events", child.ChildSignals: "child signals",
			child.Terminal: "terminal", child.ChildList: "child list", child.Ruleset: "kept ruleset", child.Pid: "pid",
		}[value]}
	}
	o := Operand{Data: l.data[value:], Fields: map[uintptr]Operand{}}
	for i, patch := range patches {
		// What a field points to was placed, and patched, before the field itself.
		if offset := uint64(patch.Offset); offset >= value {
			o.Fields[uintptr(offset-value)] = l.operand(patch.Kind, uint64(patch.Value), patches[:i])
		}
	}
	return o
}
