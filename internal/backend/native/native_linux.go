package native

import (
	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/backend/namespaces"
	"github.com/carrel-sandbox/carrel/internal/linux"
	"github.com/carrel-sandbox/carrel/internal/linux/mounts"
	"github.com/carrel-sandbox/carrel/internal/linux/pid1"
)

func newFull(spec *backend.Spec) (backend.Sandbox, error) { return newSandbox(spec, false) }
func newWeak(spec *backend.Spec) (backend.Sandbox, error) { return newSandbox(spec, true) }

func newSandbox(spec *backend.Spec, outerProc bool) (backend.Sandbox, error) {
	lockdown, err := namespaces.LockdownFor(spec, linux.Native)
	if err != nil {
		return nil, err
	}
	lockdown.Proc = mounts.ProcFor(outerProc)
	init, err := pid1.Fork(linux.Namespaces)
	if err != nil {
		return nil, explain(err)
	}
	sandbox := namespaces.New(spec, linux.NewSandbox(init, lockdown), explain)
	if err := sandbox.StartLockdown(); err != nil {
		sandbox.Close()
		return nil, err
	}
	return sandbox, nil
}
