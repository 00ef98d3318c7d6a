package native

import (
	"cmp"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/backend/namespaces"
	"github.com/carrel-sandbox/carrel/internal/linux"
	"github.com/carrel-sandbox/carrel/internal/linux/mounts"
	"github.com/carrel-sandbox/carrel/internal/linux/pid1"
)

func newFull(spec *backend.Spec) (backend.Sandbox, error) { return fork(false).build(spec) }
func newWeak(spec *backend.Spec) (backend.Sandbox, error) { return fork(true).build(spec) }

func preforkFull() (build backend.Builder, discard func()) {
	f := fork(false)
	return f.build, f.discard
}

// forked is an init that has no plan yet, or the failure to make one.
type forked struct {
	// base is nil after a failure, and once a sandbox has taken it over.
	base *linux.Sandbox
	err  error
	weak bool
}

func fork(weak bool) *forked {
	if err := namespaces.CheckGVisor(weak); err != nil {
		return &forked{err: err}
	}
	init, err := pid1.Fork(linux.Namespaces)
	if err != nil {
		return &forked{err: explain(err)}
	}
	init.AvoidThisCPU()
	return &forked{base: linux.Begin(init, linux.Native), weak: weak}
}

func (f *forked) build(spec *backend.Spec) (backend.Sandbox, error) {
	defer f.discard()
	lockdown, err := namespaces.LockdownFor(spec, linux.Native)
	if err := cmp.Or(err, f.err); err != nil {
		return nil, err
	}
	lockdown.Proc = mounts.ProcFor(f.weak && !lockdown.Host.GVisor)
	f.base.SetLockdown(lockdown)
	sandbox := namespaces.New(spec, f.base, explain)
	f.base.AvoidThisCPU() // again, since the supervisor may have moved
	if err := sandbox.StartLockdown(); err != nil {
		return nil, err
	}
	f.base = nil
	return sandbox, nil
}

func (f *forked) discard() {
	if f.base != nil {
		f.base.Close()
		f.base = nil
	}
}
