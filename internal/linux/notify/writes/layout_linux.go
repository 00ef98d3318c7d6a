package writes

import (
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/event"
	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/linux/notify"
	"github.com/carrel-sandbox/carrel/mount"
)

// layout is what a plan says about where writes succeed.
type layout struct {
	// writable has an entry for each mount point, and for each path that may become one.
	writable map[string]bool
	pinned   map[string]bool
	// closed are the folders that only lead to a grant. Their mode forbids creating anything in them.
	closed map[string]bool
	// home is the throw-away home folder, if there is one. workspaces are the write grants in it.
	home       string
	workspaces []string
}

func newLayout(plan *mount.Plan) layout {
	l := layout{writable: make(map[string]bool, len(plan.Steps)), pinned: map[string]bool{}, closed: map[string]bool{}}
	for _, step := range plan.Steps {
		l.writable[step.Path] = step.Op == mount.BindWrite || step.Op == mount.BindOverlay || step.Op == mount.Private
		if step.Sealed {
			l.closed[step.Path] = true
		}
		isKept := step.Op == mount.BindWrite || step.Draft != ""
		if isKept && plan.Home != "" && plan.HomeSource == "" && fsutil.Beneath(step.Path, plan.Home) {
			l.home = plan.Home
			l.workspaces = append(l.workspaces, step.Path)
		}
		for _, path := range step.Pinned {
			l.pinned[path] = true
		}
	}
	for _, guard := range plan.Guards {
		l.writable[guard.Path] = false
	}
	return l
}

// losesFile reports whether a move takes a file from a workspace to the throw-away home that holds it. There
// `mv src ../src.bak` looks safe. The home must stay writable, so no mode can refuse that, as in a closed folder.
func (l layout) losesFile(op Op) bool {
	holdsSource := func(workspace string) bool { return fsutil.Beneath(op.From, workspace) }
	return op.Kind == Rename && path.Dir(op.Path) == l.home && slices.ContainsFunc(l.workspaces, holdsSource)
}

// permits tells from the text of its paths that the mounts will not refuse a call. Nearly every call
// ends here, so it asks the kernel nothing. A symlink can mislead it, which costs an explanation.
func (l layout) permits(op Op) bool {
	target := l.writableMountOf(op.Path)
	return target != "" && (op.From == "" || l.writableMountOf(op.From) == target)
}

func (l layout) writableMountOf(spelled string) string {
	// A git folder is often spelled through a symlink, and its calls must not be missed.
	if strings.Contains(spelled, "/../") || strings.Contains(spelled, ".git/") {
		return ""
	}
	clean := path.Clean(spelled)
	if _, isMountPoint := l.writable[clean]; isMountPoint || l.pinned[clean] {
		return ""
	}
	for folder := clean; folder != ""; {
		folder = folder[:strings.LastIndexByte(folder, '/')]
		writable, isMountPoint := l.writable[folder]
		if writable {
			return folder
		}
		if isMountPoint {
			break
		}
	}
	return ""
}

// explain asks the kernel about a call's paths, and says why it is going to refuse the call.
func (l layout) explain(root int, op Op, target, source location) (refusal event.Refusal, refused bool) {
	if op.Kind == Access || fsutil.Within(target.path, "/proc") {
		return refusal, false
	}
	// After it has removed a file, as in git stash, git tries to remove each folder above it.
	if op.Kind == Rmdir && path.Base(target.path) == ".git" {
		return refusal, false
	}
	if l.closed[path.Dir(target.path)] {
		target.inReadOnlyFolder = true
	}
	follows := op.Kind == Open && op.Flags&(unix.O_EXCL|unix.O_NOFOLLOW) == 0 || op.Kind == Chmod || op.Kind == Touch
	file, exists := inspect(root, target.path, follows)
	removes := op.Kind == Unlink || op.Kind == Rmdir

	switch {
	case op.Kind == Rename, op.Kind == Link && !exists:
		return l.explainMove(root, op.Kind, target, source)
	case !exists:
		return event.Refusal{Cause: event.ReadOnly, Path: target.path}, op.Creates() && target.inReadOnlyFolder
	case removes:
		return l.explainRemoval(root, target)
	case follows || op.Kind == Open && op.Flags&unix.O_EXCL == 0:
		// Devices, sockets and FIFOs can be written on a read-only mount, except for the device that hides a file.
		isSpecial := file.kind != unix.S_IFREG && file.kind != unix.S_IFDIR
		isMask := file.isMountPoint && !fsutil.Within(file.path, "/dev") && file.kind == unix.S_IFCHR
		return event.Refusal{Cause: event.ReadOnly, Path: file.path}, file.readOnly && (!isSpecial || isMask)
	}
	return refusal, false
}

func (l layout) explainRemoval(root int, at location) (refusal event.Refusal, refused bool) {
	file, exists := inspect(root, at.path, false)
	switch {
	case at.inReadOnlyFolder, file.isMountPoint && file.readOnly:
		return event.Refusal{Cause: event.ReadOnly, Path: at.path}, true
	case exists && (file.isMountPoint || l.pinned[at.path]):
		return event.Refusal{Cause: event.Pinned, Path: at.path}, true
	}
	return refusal, false
}

func (l layout) explainMove(root int, kind Kind, target, source location) (refusal event.Refusal, refused bool) {
	if _, exists := inspect(root, source.path, false); !exists {
		return refusal, false
	}
	// The kernel checks in this order.
	from, _ := inspect(root, path.Dir(source.path), true)
	to, _ := inspect(root, path.Dir(target.path), true)
	if from.mount != to.mount && (kind == Rename || !target.inReadOnlyFolder) {
		return event.Refusal{Cause: event.OtherMount, Path: target.path, From: source.path}, true
	}
	if kind == Rename {
		refusal, refused = l.explainRemoval(root, source)
	}
	if refused {
		return refusal, true
	}
	return l.explainRemoval(root, target)
}

type fileFacts struct {
	path         string
	kind         uint16
	mount        uint64
	isMountPoint bool
	readOnly     bool
}

func inspect(root int, path string, follow bool) (file fileFacts, exists bool) {
	flags := unix.O_NOFOLLOW
	if follow {
		flags = 0
	}
	fd, err := fsutil.OpenInRoot(root, path, flags)
	if err != nil {
		// A magic link, such as /dev/stdout, exists but is not followed.
		return file, !os.IsNotExist(err)
	}
	defer unix.Close(fd)
	var stat unix.Statx_t
	_ = unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_TYPE|unix.STATX_MNT_ID, &stat)
	file.path, _ = os.Readlink(notify.PathOfFD(fd))
	file.kind = stat.Mode & unix.S_IFMT
	file.mount = stat.Mnt_id
	file.isMountPoint = stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
	file.readOnly = isReadOnly(fd)
	return file, true
}
