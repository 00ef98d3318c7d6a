package linux

import (
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/seccomp"
)

// This file has the steps that take rights away: capabilities and system calls.

func (b *builder) dropPrivileges() {
	var kept uint32
	if KeepsSetfcap(b.Plan, b.Host.UID) {
		kept = 1 << unix.CAP_SETFCAP
	}
	dropCapabilities(b.List, kept)
}

// DropPrivileges adds the calls that drop every capability for good.
func DropPrivileges(list *sys.List) { dropCapabilities(list, 0) }

// dropCapabilities leaves only those whose bits are set in kept.
func dropCapabilities(list *sys.List, kept uint32) {
	list.To("drop capabilities", "")
	dropFromBoundingSet(list, 0, kept)
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	list.Add(unix.SYS_CAPSET, sys.Ptr(header), sys.Ptr([2]unix.CapUserData{{Permitted: kept}}))
	list.Add(unix.SYS_PRCTL, sys.Int(unix.PR_SET_NO_NEW_PRIVS), sys.Int(1))
}

// dropFromBoundingSet drops a capability and all above it. EINVAL is the end of this kernel's
// capabilities. After EPERM the set stays, and no_new_privs alone keeps an exec from using it.
func dropFromBoundingSet(list *sys.List, capability int, kept uint32) {
	const last = 63
	for uint64(kept)>>capability&1 == 1 {
		capability++
	}
	list.Add(unix.SYS_PRCTL, sys.Int(unix.PR_CAPBSET_DROP), sys.Int(capability)).Tolerate(unix.EINVAL, unix.EPERM)
	if capability < last {
		list.Then(func() { dropFromBoundingSet(list, capability+1, kept) })
	}
}

// becomeNonDumpable keeps commands from tracing init, and from reading its memory and
// descriptors through /proc. A command's process stays so until its exec.
func (b *builder) becomeNonDumpable() {
	b.To("make init non-dumpable", "")
	b.Add(unix.SYS_PRCTL, sys.Int(unix.PR_SET_DUMPABLE), sys.Int(0))
}

// BaseFilter returns the seccomp filter that init and the commands are all under, where there are namespaces.
func BaseFilter(plan *mount.Plan) seccomp.Filter {
	if plan.Nested {
		return seccomp.Nested
	}
	return seccomp.Namespaces
}

func (b *builder) filterSystemCalls() { b.installFilter(BaseFilter(b.Plan), 0) }

// filterCommand installs the filters that init cannot be under.
func (b *builder) filterCommand() {
	if b.Isolation == NoNamespaces {
		b.installFilter(seccomp.Shared, 0)
		return
	}
	if RefusesUnixSockets(b.Plan, b.Host.Landlock) {
		b.installFilter(seccomp.NoUnixSockets, 0)
	}
	if b.Plan.Nested && b.trapFilter(b.command) == "" {
		b.installFilter(seccomp.NoCgroups, 0)
	}
}

// trapFilter returns the filter whose calls go to the supervisor, or "". A process can have only one.
func (l *Lockdown) trapFilter(c *backend.Command) seccomp.Filter {
	switch {
	case l.Isolation == NoNamespaces && c.Observed:
		return seccomp.BrokeredObserved
	case l.Isolation == NoNamespaces && l.TrapsLookups:
		return seccomp.BrokeredLookups
	case l.Isolation == NoNamespaces:
		return seccomp.Brokered
	case l.Plan.Nested && c.Observed:
		return seccomp.NarrowedObserved
	case l.Plan.Nested && l.Host.CanTrapWrites:
		return seccomp.NarrowedWrites
	case l.Plan.Nested && l.Host.CanListen:
		return seccomp.Narrowed
	case c.Observed:
		return seccomp.Observed
	case l.Host.CanTrapWrites:
		return seccomp.Writes
	}
	return ""
}

func (b *builder) sendSeccompListener() {
	flags := unix.SECCOMP_FILTER_FLAG_NEW_LISTENER
	if b.Host.CanWaitKillably {
		flags |= unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	}
	b.seccompListener = b.installFilter(b.trapFilter(b.command), flags).Returns("listener")
	b.Send(b.seccompListener)
}

func (b *builder) installFilter(filter seccomp.Filter, flags int) sys.Call {
	program, err := filter.Program(runtime.GOARCH)
	b.fail(err)
	b.To("install the seccomp filter", "")
	return b.Add(unix.SYS_SECCOMP, sys.Int(unix.SECCOMP_SET_MODE_FILTER), sys.Int(flags), sys.BPF(program))
}
