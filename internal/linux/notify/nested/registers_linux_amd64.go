package nested

import "golang.org/x/sys/unix"

// interruptedCall returns the number of the call that a stopped thread is in, and its first arguments.
func interruptedCall(r *unix.PtraceRegs) (number uint64, args []*uint64) {
	return r.Orig_rax, []*uint64{&r.Rdi, &r.Rsi, &r.Rdx, &r.R10}
}
