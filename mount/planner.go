package mount

import (
	"cmp"
	"maps"
	"path"
	"slices"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
)

// Plan returns the mounts that enforce the policy. It adds each of the files, unless a rule names its exact path.
func (p *Policy) Plan(files ...File) *Plan {
	nodes := p.nodesWith(files)
	b := planner{
		plan: &Plan{
			Steps:         make([]Step, 0, len(nodes)+8),
			Nested:        p.request.Nested,
			ClosedSockets: p.request.ClosedSockets,
			OpenSockets:   p.request.OpenSockets,
			PrivateSize:   p.request.PrivateSize,
		},
		above:   []level{{path: "/", access: p.accessAt("/"), layer: &layer{path: "/", step: -1, own: true}}},
		policy:  p,
		nodes:   nodes,
		host:    host{},
		planned: map[string]bool{},
		pinned:  map[string]bool{},
	}
	for _, path := range slices.SortedFunc(maps.Keys(nodes), treeOrder) {
		if path != "/" {
			b.visit(path, nodes[path])
		}
	}
	for i, step := range b.plan.Steps {
		slices.SortFunc(b.plan.Steps[i].Pinned, contentsFirst)
		if step.Op == Private && step.Path == p.home {
			b.plan.Home = p.home
			b.plan.HomeSource = p.homeSource
		}
	}
	p.sealFoldersAboveWorkspaces(b.plan)
	markOpaqueFolders(b.plan)
	return b.plan
}

// nodesWith returns the policy's nodes, and one for each generated file.
func (p *Policy) nodesWith(files []File) map[string]*node {
	nodes := maps.Clone(p.nodes)
	h := host{}
	for i, file := range files {
		// The file itself is often a link, as /etc/resolv.conf is. The link gets covered.
		canonical := child(h.resolve(parent(file.Path)).path, path.Base(file.Path))
		n := node{facts: h.lstat(canonical)}
		if known := nodes[canonical]; known != nil {
			n = *known
		}
		if n.read == nil && n.denyRead == nil && !n.spelling || file.Masks {
			n.generated = &files[i]
			nodes[canonical] = &n
		}
	}
	return nodes
}

// layer is one mount of the plan.
type layer struct {
	path string
	// step is the index of its step in the plan, or -1 for the root.
	step int
	// own layers are the sandbox's. The others show the host's files.
	own, writable bool
	under         *layer
}

// level is a node on the way down to the one being visited.
type level struct {
	path string
	access
	layer *layer
}

// planner turns nodes into steps, in one pass in tree order.
type planner struct {
	policy *Policy
	nodes  map[string]*node
	plan   *Plan
	above  []level
	host   host
	// planned is true of each path that has a step.
	planned map[string]bool
	pinned  map[string]bool
}

// visit adds a step wherever access changes, so a grant inside a like grant,
// or a denial of what is hidden anyway, costs nothing.
func (b *planner) visit(path string, n *node) {
	for !fsutil.Within(path, b.above[len(b.above)-1].path) {
		b.above = b.above[:len(b.above)-1]
	}
	outer := b.above[len(b.above)-1]
	here := level{path: path, access: outer.step(n), layer: outer.layer}
	if outer.path == "/" {
		outer.access = access{} // even a grant of "/" mounts nothing there
	}
	step := chooseStep(n, outer, here.access)
	step.Path = path
	step.IsFolder = step.IsFolder || n.kind == folder
	step.IsLink = n.kind == symlink
	if b.noteInDraft(step, outer.layer) {
		b.above = append(b.above, here)
		return
	}
	if step.Op == BindOverlay && here.drafted() {
		draft := b.policy.draftAt(path, step.Origin)
		b.plan.Drafts = append(b.plan.Drafts, draft)
		step.Draft = draft.Path
	}

	b.guard(step, n, here.access, outer.layer)
	// Nothing can be mounted on a name that the host's folder does not have.
	if step.Op != 0 && (n.kind != absent || outer.layer.own) {
		here.layer = b.add(step, outer.layer)
	} else if step.Op == Private {
		here.access = outer.access
	}
	if n.connect != nil && here.read {
		b.plan.Sockets = append(b.plan.Sockets, path)
	}
	b.above = append(b.above, here)
}

// guard adds the guards and pins that keep a step in force when files are replaced or folders renamed.
func (b *planner) guard(step Step, n *node, here access, in *layer) {
	path := step.Path
	restricts := step.Op == Hide || step.Op == ReadOnly
	isBuiltIn := step.Op == Hide && here.readBy.builtIn
	switch {
	case restricts && !isBuiltIn:
		b.plan.Guards = append(b.plan.Guards, Guard{
			Op: step.Op, Path: path, Grant: hostRoot(in), Absent: n.kind == absent, Origin: step.Origin,
			Protected: cmp.Or(n.denyRead, n.denyWrite, n.waypoint, here.writeBy).protects != "",
		})
		b.pin(parent(path), in)
	case n.waypoint != nil && step.Op == 0 && here.write:
		b.pin(path, in)
	case (step.Op == Private || step.Op == BindOverlay) && !in.own:
		b.pin(parent(path), in)
	}
	if n.kind == symlink && n.waypoint != nil && n.waypoint.Effect == DenyRead && here.read && !in.own {
		b.plan.Guards = append(b.plan.Guards,
			Guard{Op: Symlink, Path: path, Text: n.linkText, Grant: hostRoot(in), Origin: n.waypoint.Origin})
	}
}

// chooseStep returns the step that turns the access of the folder above into that of n. Its Op is 0 if none is needed.
func chooseStep(n *node, outer level, here access) Step {
	switch {
	case n.private != 0 && here.private:
		return Step{Op: n.private, IsFolder: true}
	case n.generated != nil && !here.read && outer.read:
		return Step{Op: Hide, Text: n.generated.Text, Origin: here.readBy.Origin}
	case n.generated != nil:
		return Step{Op: Generated, Text: n.generated.Text}
	case n.spelling && outer.layer.own:
		return Step{Op: Symlink, Text: n.linkText}
	case n.kind == absent && outer.layer.own:
		return Step{}
	case n.device != nil && here.write && !outer.write:
		return Step{Op: BindDevice, Origin: n.device.Origin}
	case here.overlaid && n.connect != nil:
		// A socket's server cannot be found through an overlay.
		return Step{Op: BindRead, Origin: n.connect.Origin}
	case here.overlaid && (!outer.overlaid || here.drafted() != outer.drafted()):
		return Step{Op: BindOverlay, Origin: here.writeBy.Origin}
	case here.write && !outer.write:
		return Step{Op: BindWrite, Origin: here.writeBy.Origin}
	case here.read && !outer.read:
		return Step{Op: BindRead, Origin: here.readBy.Origin}
	case !here.read && outer.read:
		return Step{Op: Hide, Origin: here.readBy.Origin}
	case !here.changes() && outer.changes() && here.writeBy == nil:
		// A private folder that is granted for reading, inside a write grant.
		return Step{Op: BindRead, Origin: here.readBy.Origin}
	case !here.changes() && outer.changes():
		return Step{Op: ReadOnly, Origin: here.writeBy.Origin}
	case n.kind == symlink && n.waypoint != nil && here.changes():
		return Step{Op: ReadOnly, Origin: n.waypoint.Origin}
	}
	return Step{}
}

// add appends step, after any folders that lead to it, and returns the layer
// that holds whatever is beneath it.
func (b *planner) add(step Step, outer *layer) *layer {
	if outer.own {
		step.CreateIn = outer.path
		for folder := range descent(parent(step.Path)) {
			if !b.planned[folder] && len(folder) > len(outer.path) {
				b.planned[folder] = true
				b.plan.Steps = append(b.plan.Steps,
					Step{Op: Folder, Path: folder, IsFolder: true, CreateIn: outer.path})
			}
		}
	}
	b.planned[step.Path] = true
	b.plan.Steps = append(b.plan.Steps, step)
	if step.Op == Symlink || step.Op == Devices {
		return outer
	}
	return &layer{
		path: step.Path, step: len(b.plan.Steps) - 1, under: outer,
		own: step.Op == Private || step.Op == Hide, writable: step.Op == Private || step.Op == BindWrite,
	}
}

// pin keeps a folder and all above it in place. Were one renamed, the next run
// would find the denied file under a name that no rule covers.
func (b *planner) pin(path string, in *layer) {
	for ; path != "/" && !b.pinned[path]; path = parent(path) {
		b.pinned[path] = true
		for !fsutil.Within(path, in.path) {
			in = in.under
		}
		// A mount point cannot be renamed anyway.
		if in.writable && path != in.path && (in.own || b.host.lstat(path).kind == folder) {
			step := &b.plan.Steps[in.step]
			step.Pinned = append(step.Pinned, path)
		}
	}
}

// hostRoot is the outermost of the host's mounts that l lies in without a break.
func hostRoot(l *layer) string {
	for l.under != nil && !l.under.own {
		l = l.under
	}
	return l.path
}
