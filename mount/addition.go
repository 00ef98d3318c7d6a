package mount

import (
	"fmt"
	"slices"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
)

// Addition is what one more grant adds to a sandbox that runs already.
type Addition struct {
	// Grant is the step that mounts the path.
	Grant Step
	// Tree has the mounts of the grant and of all the rules beneath it, on an empty root.
	Tree *Plan
	// Links are those that the path was spelled through, where the sandbox lacks them.
	Links []Step
	// Sealed are the folders above the grant that get SealedMode, if they have to be created.
	Sealed []string
}

// Addition returns what p's grant of a canonical path adds to the plan of an earlier policy.
func (p *Policy) Addition(running *Plan, path string) (*Addition, error) {
	if err := running.checkCoverable(path); err != nil {
		return nil, err
	}
	whole := p.Plan()
	a := &Addition{Tree: &Plan{}}
	for folder := range descent(parent(path)) {
		a.Tree.Steps = append(a.Tree.Steps, Step{Op: Folder, Path: folder, IsFolder: true, CreateIn: "/"})
	}
	for _, step := range whole.Steps {
		switch {
		case step.Path == path:
			a.Grant = step
			step.CreateIn = "/"
			fallthrough
		case fsutil.Within(step.Path, path):
			a.Tree.Steps = append(a.Tree.Steps, step)
		case step.Sealed && fsutil.Within(path, step.Path):
			a.Sealed = append(a.Sealed, step.Path)
		case step.Op == Symlink && !running.hasStepAt(step.Path):
			a.Links = append(a.Links, step)
		}
	}
	if a.Grant.Op != BindRead && a.Grant.Op != BindWrite {
		return nil, fmt.Errorf("%s cannot be granted to a running agent; add it to the profile and start again", path)
	}
	a.Tree.Guards = slices.DeleteFunc(whole.Guards, func(g Guard) bool { return !fsutil.Within(g.Path, path) })
	return a, nil
}

func (p *Plan) hasStepAt(path string) bool {
	return slices.ContainsFunc(p.Steps, func(step Step) bool { return step.Path == path })
}

// checkCoverable refuses a new mount on top of a denial, or of the sandbox's own files. A process whose working
// directory is in a covered mount goes on using it, and a denial there could no longer be remounted.
func (p *Plan) checkCoverable(path string) error {
	const remedy = "grant the folders beside it, or add it to the profile and start again"
	for _, guard := range p.Guards {
		if fsutil.Within(guard.Path, path) {
			return fmt.Errorf("%s holds %s, which is denied or protected in the running sandbox; %s",
				path, guard.Path, remedy)
		}
	}
	for _, step := range p.Steps {
		if step.Op == Generated && fsutil.Within(step.Path, "/sys") {
			continue // it only stands in for the kernel's file, until that is granted
		}
		if fsutil.Within(step.Path, path) && !slices.Contains([]Op{Folder, Symlink, BindRead, BindWrite}, step.Op) {
			return fmt.Errorf("%s is or holds %s, which is the sandbox's own; %s", path, step.Path, remedy)
		}
	}
	return nil
}

// With returns the plan of the sandbox once a has been mounted.
func (p *Plan) With(a *Addition) *Plan {
	grown := *p
	grown.Steps = slices.Concat(p.Steps, a.Tree.Steps, a.Links)
	grown.Guards = slices.Concat(p.Guards, a.Tree.Guards)
	return &grown
}

// WritesAbove reports whether a path lies in a mount that the plan makes writable.
func (p *Plan) WritesAbove(path string) bool {
	return slices.ContainsFunc(p.Steps, func(step Step) bool {
		return (step.Op == Private || step.Op == BindWrite) && step.Path != path && fsutil.Within(path, step.Path)
	})
}
