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
	// Tree lays the grant and all the rules beneath it, on an empty root.
	Tree *Plan
	// Links are those that the path was spelled through, where the sandbox lacks them.
	Links []Step
}

// Addition returns what p's grant of a canonical path adds to the plan of an earlier policy.
func (p *Policy) Addition(running *Plan, path string) (*Addition, error) {
	if err := running.checkCoverable(path); err != nil {
		return nil, err
	}
	whole, a := p.Plan(), &Addition{Tree: &Plan{}}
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
			if step.Op == BindOverlay { // no limit would count its layer
				return nil, step.Origin.Errorf("the overlay %s has appeared, and cannot be laid while the agent runs; start again", step.Path)
			}
			a.Tree.Steps = append(a.Tree.Steps, step)
		case step.Op == Symlink && !slices.ContainsFunc(running.Steps, func(laid Step) bool { return laid.Path == step.Path }):
			a.Links = append(a.Links, step)
		}
	}
	if a.Grant.Op != BindRead && a.Grant.Op != BindWrite {
		return nil, fmt.Errorf("%s cannot be granted to a running agent; add it to the profile and start again", path)
	}
	a.Tree.Guards = slices.DeleteFunc(whole.Guards, func(g Guard) bool { return !fsutil.Within(g.Path, path) })
	return a, nil
}

// checkCoverable refuses a mount over what must stay in sight. A process that
// works in a covered mount goes on using it, where no denial could be laid again.
func (p *Plan) checkCoverable(path string) error {
	const mend = "grant the folders beside it, or add it to the profile and start again"
	for _, guard := range p.Guards {
		if fsutil.Within(guard.Path, path) {
			return fmt.Errorf("%s holds %s, which is denied or protected in the running sandbox; %s", path, guard.Path, mend)
		}
	}
	for _, step := range p.Steps {
		if fsutil.Within(step.Path, path) && !slices.Contains([]Op{Folder, Symlink, BindRead, BindWrite}, step.Op) {
			return fmt.Errorf("%s is or holds %s, which is the sandbox's own; %s", path, step.Path, mend)
		}
	}
	return nil
}

// With returns the plan of the sandbox once a has been laid.
func (p *Plan) With(a *Addition) *Plan {
	grown := *p
	grown.Steps, grown.Guards = slices.Concat(p.Steps, a.Tree.Steps, a.Links), slices.Concat(p.Guards, a.Tree.Guards)
	return &grown
}

// WritesAbove reports whether a path lies in a mount that the plan makes writable.
func (p *Plan) WritesAbove(path string) bool {
	return slices.ContainsFunc(p.Steps, func(step Step) bool {
		return (step.Op == Private || step.Op == BindWrite) && step.Path != path && fsutil.Within(path, step.Path)
	})
}
