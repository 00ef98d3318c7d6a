package child

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// program is the address and size of a mapping that holds an encoded program.
type program struct{ address, size uintptr }

//go:nosplit
//go:norace
func at(address uintptr) unsafe.Pointer { return unsafe.Add(nil, address) }

//go:nosplit
//go:norace
func (p program) header() *Header { return (*Header)(at(p.address)) }

// Each of these returns the address of element i of its part. The part that follows starts at the last one's end.

//go:nosplit
//go:norace
func (p program) call(i uint32) uintptr {
	return p.address + unsafe.Sizeof(Header{}) + uintptr(i)*unsafe.Sizeof(Call{})
}

//go:nosplit
//go:norace
func (p program) patch(i uint32) uintptr {
	return p.call(p.header().Calls) + uintptr(i)*unsafe.Sizeof(Patch{})
}

//go:nosplit
//go:norace
func (p program) slot(i uint32) uintptr { return p.patch(p.header().Patches) + uintptr(i)*4 }

//go:nosplit
//go:norace
func (p program) data(offset uint32) uintptr { return p.slot(p.header().Slots) + uintptr(offset) }

// descriptor returns where a Slot, Passed or Kept descriptor is stored.
//
//go:nosplit
//go:norace
func (p program) descriptor(kind Kind, index uint32) *int32 {
	first := unsafe.Pointer(&self.kept)
	switch kind {
	case Slot:
		first = at(p.slot(0))
	case Passed:
		first = unsafe.Pointer(&self.rights.fds)
	}
	return (*int32)(unsafe.Add(first, 4*index))
}

//go:nosplit
//go:norace
func (p program) operand(kind Kind, value uint64) uintptr {
	switch kind {
	case Number:
		return uintptr(value)
	case Address:
		return p.data(uint32(value))
	}
	return uintptr(*p.descriptor(kind, uint32(value)))
}

// run makes the calls in order, and stops at the first failure that is not tolerated.
//
//go:nosplit
//go:norace
func (p program) run() (failed int32, errno syscall.Errno) {
	for i := uint32(0); i < p.header().Calls; i++ {
		call := (*Call)(at(p.call(i)))
		p.applyPatches(call)
		args := &self.args
		for n := range args {
			args[n] = p.operand(call.Kinds[n], call.Values[n])
		}
		result, _, errno := syscall.RawSyscall6(uintptr(call.Trap), args[0], args[1], args[2], args[3], args[4], args[5])
		switch {
		case call.Trap == unix.SYS_CLOSE:
			*p.descriptor(call.Kinds[0], uint32(call.Values[0])) = -1
		case errno == 0 && call.ResultKind != Number:
			*p.descriptor(call.ResultKind, call.Result) = int32(result)
		case errno == 0:
		case errno < 128 && call.Tolerated[errno/64]>>(errno%64)&1 == 1:
			i += call.Skip
		default:
			return int32(i), errno
		}
	}
	return NoCall, 0
}

//go:nosplit
//go:norace
func (p program) applyPatches(call *Call) {
	for i := range call.Patches {
		patch := (*Patch)(at(p.patch(call.FirstPatch + i)))
		field := at(p.data(patch.Offset))
		value := p.operand(patch.Kind, uint64(patch.Value))
		if patch.Kind == Address {
			*(*uintptr)(field) = value
		} else {
			*(*int32)(field) = int32(value)
		}
	}
}

// release closes every descriptor that the program was passed or has opened, unless
// it is Kept. So no program can leave init with a way to the host's files.
//
//go:nosplit
//go:norace
func (p program) release() {
	for i := range p.header().Slots {
		closeIfOpen(p.descriptor(Slot, i))
	}
	for i := range self.passed {
		closeIfOpen(p.descriptor(Passed, i))
	}
	try(unix.SYS_MUNMAP, p.address, p.size, 0)
}

//go:nosplit
//go:norace
func closeIfOpen(fd *int32) {
	if *fd >= 0 {
		try(unix.SYS_CLOSE, uintptr(*fd), 0, 0)
		*fd = -1
	}
}
