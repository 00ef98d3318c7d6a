package mounts

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
	"github.com/carrel-sandbox/carrel/mount"
)

// Add returns the calls that mount a grant at a step's path in a running sandbox.
// The grant is put together in a copy of the host's mounts, so that its denials
// are in place from the moment that it can be seen.
func (l Live) Add(a *mount.Addition, at mount.Step) *sys.List {
	t := tree{calls: calls{List: &sys.List{}}, plan: a.Tree}
	l.enterUserNamespace(t.calls)
	t.Add(unix.SYS_UNSHARE, sys.Int(unix.CLONE_NEWNS))
	t.mountAll()
	grant := Open(t.List, t.root, relative("/", a.Grant.Path), NoLinks).Returns("grant")
	layers := []sys.FD{t.clone(grant, 0)}
	if slices.ContainsFunc(a.Tree.Steps, func(step mount.Step) bool { return len(step.Pinned) > 0 }) {
		// The pins are beneath the grant's mount, so only a copy from further up brings them along.
		t.restrict(t.root, readOnly, 0)
		layers = slices.Insert(layers, 0, t.clone(t.root, 0))
	}

	e := l.enterMountNamespace(t.calls)
	for _, step := range append([]mount.Step{at}, a.Links...) {
		e.create(step, a.Sealed)
	}
	target := e.open(at.Path)
	for _, layer := range layers {
		e.attach(layer, target, "")
		target = layer
	}
	return t.List
}

// create makes a step's name and the folders on the way to it, one by one, since
// the command may be planting links there.
func (e Edit) create(step mount.Step, sealed []string) {
	if step.CreateIn == "" {
		return
	}
	base := e.root
	if step.CreateIn != "/" {
		base = e.open(step.CreateIn)
	}
	in := e.cloneAlone(base)
	e.Add(unix.SYS_MOUNT_SETATTR, in, empty, sys.Int(unix.AT_EMPTY_PATH),
		sys.Ptr(unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_RDONLY}), sys.Int(unix.MOUNT_ATTR_SIZE_VER0))
	folders, name := path.Split(relative(step.CreateIn, step.Path))
	reached := step.CreateIn
	for folder := range strings.FieldsFuncSeq(folders, func(r rune) bool { return r == '/' }) {
		reached = path.Join(reached, folder)
		if slices.Contains(sealed, reached) {
			e.Add(unix.SYS_MKDIRAT, in, sys.Str(folder), sys.Int(mount.SealedMode)).Tolerate(unix.EEXIST)
		} else {
			e.makeFolder(in, folder)
		}
		in = Open(e.List, in, folder, NoLinks).Returns("folder")
	}
	switch {
	case step.Op == mount.Symlink:
		e.makeLink(in, name, step.Text)
	case step.IsFolder:
		e.makeFolder(in, name)
	default:
		e.Add(unix.SYS_MKNODAT, in, sys.Str(name), sys.Int(unix.S_IFREG|0o444)).Tolerate(unix.EEXIST)
	}
}

// At returns a second handle on the sandbox, whose paths start at one of its folders.
func (l Live) At(folder string) (at Live, err error) {
	at.Root, err = unix.Openat2(l.Root, "."+folder, NoLinks)
	if err != nil {
		return at, err
	}
	namespace, err := unix.FcntlInt(uintptr(l.MountNamespace), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		unix.Close(at.Root)
		return at, err
	}
	return Join(namespace, at.Root)
}
