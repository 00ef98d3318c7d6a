package nested

import "golang.org/x/sys/unix"

// interruptedCall returns the number of the call that a stopped thread is in, and its first arguments.
func interruptedCall(r *unix.PtraceRegs) (number uint64, args []*uint64) {
	return r.Regs[8], []*uint64{&r.Regs[0], &r.Regs[1], &r.Regs[2], &r.Regs[3]}
}
