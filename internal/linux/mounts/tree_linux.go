package mounts

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
	"github.com/carrel-sandbox/carrel/mount"
)

// tree builds a new root.
type tree struct {
	calls
	plan *mount.Plan
	proc Proc
	root sys.FD
	// own holds the sandbox's tmpfs mounts that are being filled, outermost first.
	own []ownMount
}

type ownMount struct {
	path string
	fd   sys.FD
	// seal makes it read-only once it is filled.
	seal bool
	// attach is set in gVisor, where it can be attached only then.
	attach func()
}

// Build adds the calls that mount a plan and make it the root of a new mount
// namespace. Afterwards nothing else of the host's is in that namespace.
func Build(list *sys.List, plan *mount.Plan, proc Proc) {
	t := tree{calls: calls{List: list}, plan: plan, proc: proc}
	t.mountAll()
	t.enterRoot()
}

// BuildInGVisor is Build with the calls that gVisor has. The plan must have no overlay.
func BuildInGVisor(list *sys.List, plan *mount.Plan, proc Proc) error {
	host, err := readHostMounts()
	if err != nil {
		return err
	}
	t := tree{calls: calls{List: list}, plan: plan, proc: proc}
	t.isolate()
	t.stage = newStage(list, host)
	t.root = t.newFilesystem("tmpfs", writable, "mode", "0755")
	t.applySteps()
	t.enterRoot()
	return t.stage.err
}

func (t *tree) enterRoot() {
	t.To("enter the new root", "")
	t.restrict(t.root, readOnly, 0)
	t.Add(unix.SYS_FCHDIR, t.root)
	t.Add(unix.SYS_PIVOT_ROOT, sys.Str("."), sys.Str("."))
	t.Add(unix.SYS_UMOUNT2, sys.Str("."), sys.Int(unix.MNT_DETACH))
	t.Close(t.root)
}

// mountAll applies the plan to a new mount, which is not yet the root.
func (t *tree) mountAll() {
	t.isolate()
	// On top of "/" it hides nothing: absolute paths still start at the root beneath.
	t.root = t.newFilesystem("tmpfs", writable, "mode", "0755")
	t.Rename(t.root, "root")
	t.attach(t.root, sys.Int(unix.AT_FDCWD), "/")
	t.applySteps()
}

// isolate keeps out what the host mounts later, which would arrive writable.
func (t *tree) isolate() {
	t.To("mount in the new namespace", "")
	t.Add(unix.SYS_MOUNT, sys.Int(0), sys.Str("/"), sys.Int(0), sys.Int(unix.MS_REC|unix.MS_PRIVATE))
}

func (t *tree) applySteps() {
	t.own = []ownMount{{path: "/", fd: t.root, seal: true}}
	for _, step := range t.plan.Steps {
		t.leaveOwnMounts(step.Path)
		t.apply(step)
	}
	t.leaveOwnMounts("")
}

// leaveOwnMounts finishes each tmpfs that next does not lie in.
func (t *tree) leaveOwnMounts(next string) {
	for len(t.own) > 1 {
		last := t.own[len(t.own)-1]
		if fsutil.Beneath(next, last.path) {
			return
		}
		if last.seal {
			t.restrict(last.fd, readOnly, 0)
		}
		if last.attach != nil {
			last.attach()
		}
		t.Close(last.fd)
		t.own = t.own[:len(t.own)-1]
	}
}

func (t *tree) apply(step mount.Step) {
	t.To(action(step.Op), step.Path)
	if step.CreateIn == "" || t.plan.InKeptHome(step) {
		if step.Op != mount.Folder && step.Op != mount.Symlink {
			t.mountOverHost(step)
		}
		return
	}
	in := t.own[len(t.own)-1]
	name := relative(in.path, step.Path)
	switch {
	case step.Op == mount.Symlink:
		t.makeLink(in.fd, name, step.Text)
		return
	case step.Op == mount.Generated && in.seal:
		t.Close(t.writeFile(in.fd, name, step.Text))
		return
	case step.IsFolder:
		t.makeFolder(in.fd, name)
	default:
		t.makeFile(in.fd, name)
	}
	switch step.Op {
	case mount.Folder:
		if step.Sealed {
			t.Add(unix.SYS_FCHMODAT, in.fd, sys.Str(name), sys.Int(mount.SealedMode))
		}
	case mount.Devices:
		t.fillDevices()
	default:
		t.mountAt(step, in.fd, name)
	}
}

func action(op mount.Op) string {
	switch op {
	case mount.Hide:
		return "hide"
	case mount.ReadOnly:
		return "protect"
	case mount.BindOverlay:
		return OverlayAction
	case mount.Folder, mount.Symlink, mount.Generated:
		return "create"
	}
	return "mount"
}

func (t *tree) mountOverHost(step mount.Step) {
	how := NoLinks
	if step.IsLink {
		how = LastLink
	}
	in := t.own[0]
	if t.stage != nil {
		in = t.own[len(t.own)-1] // it is not in the root yet
	}
	target := t.openPath("target", in.fd, relative(in.path, step.Path), how)
	if step.Op == mount.ReadOnly {
		t.attachOnce(t.cloneFromHost(target, t.hostPath(step), readOnly), target, "")
	} else {
		t.mountAt(step, target, "")
	}
	t.Close(target)
}

// hostPath returns where the host has what is at a step's path.
func (t *tree) hostPath(step mount.Step) string {
	if t.plan.InKeptHome(step) {
		return t.plan.HomeSource + "/" + relative(t.plan.Home, step.Path)
	}
	return step.Path
}

func (t *tree) mountAt(step mount.Step, folder sys.FD, name string) {
	var fd sys.FD
	switch step.Op {
	case mount.BindRead:
		fd = t.clonePath(step.Path, readOnly)
	case mount.BindWrite:
		fd = t.clonePath(step.Path, writable)
	case mount.BindOverlay:
		if step.Draft != "" {
			fd = t.draftOverlay(t.clonePath(step.Path, readOnly), t.clonePath(step.Draft, writable), t.root)
		} else {
			fd = t.overlay(t.clonePath(step.Path, readOnly), t.root, t.plan)
		}
	case mount.Hide:
		if step.Text != "" {
			t.mountGenerated(step.Text, folder, name)
			return
		}
		fd = t.mask(step, writable)
	case mount.BindDevice:
		fd = t.clonePath(step.Path, device)
	case mount.Private:
		if t.plan.IsKeptHome(step) {
			fd = t.clonePath(t.plan.HomeSource, writable)
		} else {
			fd = t.newFilesystem("tmpfs", writable, append(bounds(t.plan), "mode", step.PrivateMode())...)
		}
	case mount.Proc:
		t.mountProc(folder, name)
		return
	case mount.Generated:
		t.mountGenerated(step.Text, folder, name)
		return
	}
	if t.stage != nil {
		t.placeStaged(step, fd, folder, name)
		return
	}
	t.attach(fd, folder, name)
	if len(step.Pinned) > 0 {
		upper := t.pin(step, fd)
		t.attach(upper, fd, "")
		t.Close(fd)
		fd = upper
	}
	if isOwn(step) {
		t.own = append(t.own, ownMount{path: step.Path, fd: fd, seal: step.Op == mount.Hide})
	} else {
		t.Close(fd)
	}
}

// isOwn reports whether later steps may create names in a step's mount.
func isOwn(step mount.Step) bool {
	return step.Op == mount.Private || step.Op == mount.Hide && step.IsFolder
}

// placeStaged is the end of mountAt in gVisor. It attaches a mount only once nothing more will be done to it.
func (t *tree) placeStaged(step mount.Step, fd, folder sys.FD, name string) {
	if len(step.Pinned) > 0 {
		upper := t.pin(step, fd)
		t.attachOnce(fd, folder, name)
		fd = upper
	}
	if !isOwn(step) {
		t.attachOnce(fd, folder, name)
		return
	}
	folder = t.duplicate(folder)
	t.own = append(t.own, ownMount{step.Path, fd, step.Op == mount.Hide, func() {
		t.attach(fd, folder, name)
		t.Close(folder)
	}})
}

// mountGenerated stages the file in the root, since only a mounted file can be bound.
func (t *tree) mountGenerated(text string, folder sys.FD, name string) {
	const staged = ".generated"
	file := t.writeFile(t.root, staged, text)
	t.attachOnce(t.clone(file, readOnly), folder, name)
	t.Close(file)
	t.Add(unix.SYS_UNLINKAT, t.root, sys.Str(staged))
}

// pin stops folders from being renamed, and returns the mount to put over lower.
//
// The kernel refuses to rename a folder that is a mount point anywhere in the
// namespace, even in a mount that is covered. So the pins go on this mount and a
// clean copy goes over it: no new boundary makes other renames fail with EXDEV.
func (t *tree) pin(step mount.Step, lower sys.FD) sys.FD {
	upper := t.clone(lower, 0)
	if step.Op == mount.Private && !t.plan.IsKeptHome(step) {
		for _, path := range slices.Backward(step.Pinned) {
			t.makeFolder(lower, relative(step.Path, path))
		}
	}
	for _, path := range step.Pinned {
		t.To("pin", path)
		target := t.openPath("target", lower, relative(step.Path, path), NoLinks)
		// Any folder will do as the pin, and the root without its mounts is the cheapest.
		t.attachOnce(t.cloneAlone(t.root), target, "")
		t.Close(target)
	}
	return upper
}
