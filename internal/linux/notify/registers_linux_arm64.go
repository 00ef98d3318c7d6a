package notify

import "golang.org/x/sys/unix"

// callIn finds an interrupted call's number and first arguments.
func callIn(r *unix.PtraceRegs) (number uint64, args []*uint64) {
	return r.Regs[8], []*uint64{&r.Regs[0], &r.Regs[1], &r.Regs[2], &r.Regs[3]}
}
