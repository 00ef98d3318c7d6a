package pid1

import (
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
	"github.com/carrel-sandbox/carrel/seccomp"
)

// DropPrivileges adds the calls that drop every capability for good, but for those in kept, which are below 32.
func DropPrivileges(list *sys.List, kept ...int) {
	var sets [2]unix.CapUserData
	for _, capability := range kept {
		sets[0].Permitted |= 1 << capability
	}
	list.To("drop capabilities", "")
	var dropFrom func(capability int)
	dropFrom = func(capability int) {
		for slices.Contains(kept, capability) {
			capability++
		}
		drop := list.Add(unix.SYS_PRCTL, sys.Int(unix.PR_CAPBSET_DROP), sys.Int(capability))
		// EINVAL is the end of this kernel's capabilities. After EPERM the bounding
		// set stays, and no_new_privs alone keeps an exec from filling up from it.
		if drop.Tolerate(unix.EINVAL, unix.EPERM); capability < 63 {
			list.Then(func() { dropFrom(capability + 1) })
		}
	}
	dropFrom(0)
	list.Add(unix.SYS_CAPSET, sys.Ptr(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}), sys.Ptr(&sets))
	list.Add(unix.SYS_PRCTL, sys.Int(unix.PR_SET_NO_NEW_PRIVS), sys.Int(1))
}

// FilterCalls adds the call that installs a seccomp filter.
func FilterCalls(list *sys.List, filter seccomp.Filter, flags int) (*sys.Call, error) {
	bpf, err := filter.Program(runtime.GOARCH)
	if err != nil {
		return nil, err
	}
	program := &unix.SockFprog{Len: uint16(len(bpf) / unix.SizeofSockFilter), Filter: (*unix.SockFilter)(unsafe.Pointer(&bpf[0]))}
	list.Keep(sys.Slice(bpf).Memory())
	list.To("install the seccomp filter", "")
	return list.Add(unix.SYS_SECCOMP, sys.Int(unix.SECCOMP_SET_MODE_FILTER), sys.Int(flags), sys.Ptr(program)), nil
}

// Listen adds a filter to Launch, and hands its listener to Process.StartWith.
func (p *Program) Listen(filter seccomp.Filter, flags int) error {
	install, err := FilterCalls(p.Launch, filter, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|flags)
	if err != nil {
		return err
	}
	made := new(parcel)
	made.address(launching, 1)
	p.Launch.Keep(sys.MemoryOf(made))
	install.Into(&made.rights.fds[0])
	p.Launch.Add(unix.SYS_SENDMSG, sys.Load(&p.state.polled[controlLine].Fd), sys.Ptr(&made.header))
	return nil
}
