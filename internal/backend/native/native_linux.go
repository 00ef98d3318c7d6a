package native

import (
	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/backend/namespaces"
	"github.com/carrel-sandbox/carrel/internal/linux/mounts"
	"github.com/carrel-sandbox/carrel/internal/linux/pid1"
)

const cloneFlags = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
	unix.CLONE_NEWIPC | unix.CLONE_NEWUTS

func newFull(spec *backend.Spec) (backend.Box, error) { return newBox(spec, mounts.FreshProc) }
func newWeak(spec *backend.Spec) (backend.Box, error) { return newBox(spec, mounts.OuterProc) }

func newBox(spec *backend.Spec, proc mounts.ProcSource) (backend.Box, error) {
	if err := namespaces.Check(spec.Plan); err != nil {
		return nil, err
	}
	process, ends, err := pid1.NewProcess(namespaces.GatewaySockets)
	if err != nil {
		return nil, err
	}
	const fixedCalls, callsPerStep = 192, 7
	program := pid1.NewProgram(&spec.Command, ends, fixedCalls+callsPerStep*len(spec.Plan.Steps))
	mapIdentity(program.Setup)
	mounts.Build(program.Setup, spec.Plan, proc)
	if spec.Plan.Nested {
		err = mounts.Nest(program.Setup, proc)
	}
	if err == nil {
		err = namespaces.Furnish(program, spec.Plan, &spec.Command)
	}
	if err == nil {
		// Last, as it forbids most of what went before. init is under it too.
		_, err = pid1.FilterCalls(program.Setup, namespaces.Filter(spec.Plan), 0)
	}
	if err == nil {
		err = process.Fork(program, cloneFlags)
	}
	if err != nil {
		process.Close()
		return nil, explain(err)
	}
	return &namespaces.Box{Process: process, Spec: spec, Explain: explain}, nil
}
