package pid1

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// AvoidThisCPU lets init work while the caller does. The kernel tends to wake init on the CPU that has sent it a
// request, and the two would take turns. RestoreCPUs must follow before any command starts.
//
// It only saves time, so it does nothing where there is one CPU or the calls are refused.
func (i *Init) AvoidThisCPU() {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil || allowed.Count() < 2 {
		return
	}
	var current uint32
	_, _, _ = unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&current)), 0, 0)
	others := allowed
	others.Clear(int(current))
	if err := unix.SchedSetaffinity(i.childPid, &others); err == nil {
		i.allowedCPUs = &allowed
	}
}

// RestoreCPUs gives init the caller's CPUs again, since commands inherit them.
func (i *Init) RestoreCPUs() error {
	if i.allowedCPUs == nil {
		return nil
	}
	// A list of today's CPUs would keep the sandbox from those that its cgroup gets later.
	// So that is only for a caller who has chosen fewer than the cgroup has, as with taskset.
	var cpus unix.CPUSet
	cpus.Fill()
	err := unix.SchedSetaffinity(i.childPid, &cpus)
	if err == nil {
		err = unix.SchedGetaffinity(i.childPid, &cpus)
	}
	if err == nil && cpus != *i.allowedCPUs {
		err = unix.SchedSetaffinity(i.childPid, i.allowedCPUs)
	}
	if err != nil {
		return fmt.Errorf("cannot give the sandbox its CPUs back: %w", err)
	}
	return nil
}
