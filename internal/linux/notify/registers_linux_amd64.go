package notify

import "golang.org/x/sys/unix"

// callIn finds an interrupted call's number and first arguments.
func callIn(r *unix.PtraceRegs) (number uint64, args []*uint64) {
	return r.Orig_rax, []*uint64{&r.Rdi, &r.Rsi, &r.Rdx, &r.R10}
}
