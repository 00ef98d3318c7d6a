package writes

import (
	"errors"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/event"
	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/linux/notify"
	"github.com/carrel-sandbox/carrel/mount"
)

// A Performer makes some of the calls that a read-only mount would refuse.
type Performer interface {
	// Perform answers as a notify.Handler does. It returns notify.ErrContinue for a call that is not its own,
	// or whose paths lead through a symlink. It is then asked again with canonical paths.
	Perform(*notify.Call, Op) error
	// Refresh is called when a program opens /dev/null for reading and writing, as git does before all else.
	Refresh(*notify.Call)
}

// Register adds the handlers. performer may be nil.
func Register(handlers notify.Handlers, plan *mount.Plan, refused func(event.Refusal), performer Performer) {
	h := &handler{layout: newLayout(plan), refused: refused, performer: performer, nested: plan.Nested}
	for _, table := range []map[int]signature{signatures(), legacySignatures()} {
		for number, s := range table {
			handlers.AddQuick(func(c *notify.Call) error { return h.handle(c, s) }, number)
		}
	}
}

type handler struct {
	layout    layout
	refused   func(event.Refusal)
	performer Performer
	// nested means that a caller may have mounts of its own.
	nested    bool
	crossings crossings
}

func (h *handler) handle(c *notify.Call, s signature) error {
	if !s.changes(c) {
		return notify.ErrContinue
	}
	op, err := s.paths(c)
	if err != nil {
		return notify.ErrContinue
	}
	if target := h.crossings.takeCopied(op); target != "" {
		h.refused(event.Refusal{Cause: event.CopiedInstead, Path: target})
	}
	if h.layout.permits(op) {
		return notify.ErrContinue
	}
	err = s.complete(c, &op)
	if err != nil {
		return notify.ErrContinue
	}
	if op.Path == os.DevNull {
		if h.performer != nil && op.Kind == Open && op.Flags&unix.O_ACCMODE == unix.O_RDWR {
			h.performer.Refresh(c)
		}
		return notify.ErrContinue
	}
	result := h.performAsSpelled(c, op)
	if !errors.Is(result, notify.ErrContinue) {
		return result
	}
	return h.resolveAndHandle(c, op)
}

// performAsSpelled saves looking the paths up in the caller's file tree, since most are canonical as they stand.
func (h *handler) performAsSpelled(c *notify.Call, op Op) error {
	if h.performer == nil || h.nested || strings.Contains(op.Path+"/"+op.From+"/", "/../") {
		return notify.ErrContinue
	}
	op.Path = path.Clean(op.Path)
	if op.From != "" {
		op.From = path.Clean(op.From)
	}
	return h.performer.Perform(c, op)
}

func (h *handler) resolveAndHandle(c *notify.Call, op Op) error {
	root, err := c.OpenProc("root", unix.O_PATH)
	if err != nil {
		return notify.ErrContinue
	}
	defer unix.Close(root)
	var source location
	target, err := locate(root, op.Path)
	if err == nil && op.From != "" {
		source, err = locate(root, op.From)
	}
	if err != nil {
		return notify.ErrContinue // the kernel fails the call in the same way
	}
	op.Path = target.path
	op.From = source.path

	if h.performer != nil && target.inReadOnlyFolder {
		result := h.performer.Perform(c, op)
		if !errors.Is(result, notify.ErrContinue) {
			return result
		}
	}
	refusal, refused := h.layout.explain(root, op, target, source)
	if !refused {
		return notify.ErrContinue
	}
	if refusal.Cause == event.OtherMount && h.layout.losesFile(op) {
		refusal.Cause = event.ThrownAway
		h.refused(refusal)
		return unix.EACCES // on EXDEV, mv would copy the file and delete it
	}
	if refusal.Cause == event.OtherMount {
		h.crossings.add(refusal.Path)
	}
	h.refused(refusal)
	return notify.ErrContinue
}

// location is a path whose folder has been looked up in the caller's file tree.
type location struct {
	path             string
	inReadOnlyFolder bool
}

func locate(root int, spelled string) (location, error) {
	folder, name := path.Split(strings.TrimRight(spelled, "/"))
	if name == "" || name == "." || name == ".." {
		return location{}, unix.EINVAL
	}
	fd, err := fsutil.OpenInRoot(root, folder, unix.O_DIRECTORY)
	if err != nil {
		return location{}, err
	}
	defer unix.Close(fd)
	canonical, err := os.Readlink(notify.PathOfFD(fd))
	return location{path: path.Join(canonical, name), inReadOnlyFolder: isReadOnly(fd)}, err
}

func isReadOnly(fd int) bool {
	var fileSystem unix.Statfs_t
	err := unix.Fstatfs(fd, &fileSystem)
	return err == nil && fileSystem.Flags&unix.ST_RDONLY != 0
}
