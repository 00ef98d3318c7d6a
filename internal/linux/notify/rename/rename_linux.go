package rename

import (
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/linux/notify"
	"github.com/carrel-sandbox/carrel/internal/workspace/draft"
	"github.com/carrel-sandbox/carrel/mount"
)

// Register adds the handlers, if the plan has a draft. root is the sandbox's root folder.
func Register(handlers notify.Handlers, plan *mount.Plan, root int) {
	if len(plan.Drafts) == 0 {
		return
	}
	h := &handler{plan: plan, root: root}
	handlers.Add(func(c *notify.Call) error {
		h.prepare(c, 0, 1)
		if c.Number() == unix.SYS_RENAMEAT2 && c.Int(4)&unix.RENAME_EXCHANGE != 0 {
			h.prepare(c, 2, 3)
		}
		return notify.ErrContinue
	}, unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2)
	handlers.Add(func(c *notify.Call) error {
		h.prepare(c, notify.NoArg, 0)
		return notify.ErrContinue
	}, legacyCalls()...)
}

type handler struct {
	plan *mount.Plan
	root int
	// moving lets one folder be moved at a time.
	moving sync.Mutex
}

// prepare moves the folder that two arguments name into the upper layer. If it cannot, the call gets EXDEV.
func (h *handler) prepare(c *notify.Call, dirfdArg, pathArg int) {
	spelled, err := c.AbsolutePath(dirfdArg, pathArg)
	if err != nil {
		return
	}
	canonical := h.findFolder(strings.TrimRight(spelled, "/"))
	for _, d := range h.plan.Drafts {
		if fsutil.Beneath(canonical, d.Folder) && !h.hasMountAt(canonical) {
			h.moveUp(d, canonical[len(d.Folder)+1:])
		}
	}
}

// findFolder returns a folder's canonical path in the sandbox, or "" for anything else.
func (h *handler) findFolder(spelled string) string {
	if name := path.Base(spelled); name == "." || name == ".." {
		return ""
	}
	fd, err := fsutil.OpenInRoot(h.root, spelled, unix.O_DIRECTORY|unix.O_NOFOLLOW)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	canonical, _ := os.Readlink(notify.PathOfFD(fd))
	return canonical
}

// hasMountAt reports whether the plan mounts something at or beneath a folder.
func (h *handler) hasMountAt(folder string) bool {
	return slices.ContainsFunc(h.plan.Steps, func(step mount.Step) bool { return fsutil.Within(step.Path, folder) })
}

func (h *handler) moveUp(d mount.Draft, relative string) {
	h.moving.Lock()
	defer h.moving.Unlock()
	if !draft.IsHostFolder(d, relative) {
		return
	}
	top, err := unix.Openat2(h.root, d.Folder, &unix.OpenHow{
		Flags:   unix.O_PATH | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_SYMLINKS,
	})
	if err != nil {
		return
	}
	defer unix.Close(top)
	parent, err := openFolder(top, path.Dir(relative))
	if err != nil {
		return
	}
	defer unix.Close(parent)
	_ = recreate(parent, path.Base(relative)) // the call then fails as it would have
}
