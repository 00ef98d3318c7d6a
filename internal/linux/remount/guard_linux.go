package remount

import (
	"errors"
	"fmt"
	"path"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/gvisor"
	"github.com/carrel-sandbox/carrel/internal/linux/mounts"
	"github.com/carrel-sandbox/carrel/mount"
)

// Watch keeps a sandbox's denials in place.
type Watch struct {
	live      mounts.Live
	remounted func(mount.Guard, error)
	stop      int
	done      chan struct{}

	notifier notifier
	grants   []*folder
	watched  map[int]*folder
}

// folder lies between a grant and a denial.
type folder struct {
	path     string
	parent   *folder
	children []*folder
	guards   []mount.Guard
	// fd is -1 while no folder has this path.
	fd       int
	identity [2]uint64
	// replaced is set if this is not the folder that was pinned at the start.
	replaced bool
}

// Start watches until Close. remounted is called for each denial that is remounted, and
// for a failure, which ends the watching. live must stay open until then.
func Start(live mounts.Live, guards []mount.Guard, remounted func(mount.Guard, error)) (*Watch, error) {
	stop, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("cannot watch the denied paths: %w", err)
	}
	w := &Watch{
		live: live, remounted: remounted, stop: stop, done: make(chan struct{}),
		grants: arrange(guards), watched: map[int]*folder{},
	}
	watching := make(chan error)
	go w.run(watching)
	if err := <-watching; err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

// Close handles the changes that are still queued, so that none goes unreported, and stops watching.
func (w *Watch) Close() {
	_, _ = unix.Write(w.stop, []byte{7: 1})
	<-w.done
	unix.Close(w.stop)
}

// arrange builds a tree of folders for each grant.
func arrange(guards []mount.Guard) []*folder {
	var grants []*folder
	known := map[string]*folder{}
	var at func(folderPath, grant string) *folder
	at = func(folderPath, grant string) *folder {
		f := known[folderPath]
		if f != nil {
			return f
		}
		f = &folder{path: folderPath, fd: -1}
		known[folderPath] = f
		if len(folderPath) <= len(grant) {
			grants = append(grants, f)
		} else {
			f.parent = at(path.Dir(folderPath), grant)
			f.parent.children = append(f.parent.children, f)
		}
		return f
	}
	for _, g := range guards {
		f := at(path.Dir(g.Path), g.Grant)
		f.guards = append(f.guards, g)
	}
	return grants
}

func (w *Watch) run(watching chan<- error) {
	defer close(w.done)
	var err error
	w.notifier, err = newNotifier(w.stop)
	if err != nil {
		watching <- fmt.Errorf("cannot watch the denied paths: %w", err)
		return
	}
	defer func() {
		for fd := range w.watched {
			unix.Close(fd)
		}
		w.notifier.close()
	}()
	err = w.checkAll(w.grants, true)
	watching <- err
	if err != nil {
		return
	}
	if err := w.handleChanges(); err != nil {
		w.remounted(mount.Guard{}, err)
	}
}

func (w *Watch) handleChanges() error {
	for {
		changed, stopped, err := w.notifier.wait()
		if err != nil {
			return err
		}
		err = w.checkAll(w.foldersOf(changed), false)
		if err != nil || stopped {
			return err
		}
	}
}

func (w *Watch) foldersOf(changed map[int]bool) []*folder {
	if changed[anyFolder] {
		return w.grants
	}
	var folders []*folder
	for fd := range changed {
		if f := w.watched[fd]; f != nil {
			folders = append(folders, f)
		}
	}
	return folders
}

func (w *Watch) checkAll(folders []*folder, first bool) error {
	for _, f := range folders {
		// Watch and then look, so that no change falls between the two.
		if err := w.follow(f, first); err != nil {
			return fmt.Errorf("cannot watch %s, which holds a denied path: %w", f.path, err)
		}
		for _, g := range f.guards {
			if err := w.check(g, f, first); err != nil {
				return g.Origin.Errorf("cannot keep %s denied: %w", g.Path, err)
			}
		}
		if err := w.checkAll(f.children, first); err != nil {
			return err
		}
	}
	return nil
}

func isGone(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) }

// follow starts to watch whichever folder has f's path now.
func (w *Watch) follow(f *folder, first bool) error {
	fd, err := w.live.Open(f.path, &unix.OpenHow{
		Flags: unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
	if isGone(err) {
		return nil
	} else if err != nil {
		return err
	}
	var stat unix.Stat_t
	// The old folder is still open, so its inode number cannot have been used again.
	if err := unix.Fstat(fd, &stat); err != nil || f.fd >= 0 && f.identity == [2]uint64{stat.Dev, stat.Ino} {
		unix.Close(fd)
		return err
	}
	if f.fd >= 0 {
		delete(w.watched, f.fd)
		unix.Close(f.fd)
	}
	f.fd = fd
	f.identity = [2]uint64{stat.Dev, stat.Ino}
	f.replaced = !first
	w.watched[fd] = f
	return w.notifier.watch(fd)
}

// check remounts g if its path is uncovered.
func (w *Watch) check(g mount.Guard, in *folder, first bool) error {
	if g.Op == mount.Symlink {
		return w.checkLink(g)
	}
	// The file may change again before the mount, from a folder to a file for instance.
	const attempts = 3
	var err error
	for range attempts {
		var covered, isFolder bool
		covered, isFolder, err = w.isCovered(g, in)
		if covered || isGone(err) {
			return nil
		}
		if err != nil {
			return err
		}
		if gvisor.IsKernel() {
			return errors.New("it was created or replaced, and gVisor cannot mount in a running sandbox; run the command again")
		}
		err = w.live.Edit().Restrict(g.Op, g.Path, isFolder).RunInChild()
		if err == nil {
			if !first || g.Absent {
				w.remounted(g, nil)
			}
			return w.pinAgain(in)
		}
	}
	if isGone(err) {
		return nil
	}
	return err
}

func (w *Watch) checkLink(g mount.Guard) error {
	text := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(w.live.Root, "."+g.Path, text)
	if isGone(err) || err == nil && string(text[:n]) == g.Text {
		return nil
	}
	return errors.New("that link now leads elsewhere; run the command again")
}

// isCovered reports whether the mount that enforces g is in place.
func (w *Watch) isCovered(g mount.Guard, in *folder) (covered, isFolder bool, err error) {
	fd, err := w.live.Open(g.Path, mounts.LastLink)
	if err != nil {
		return false, false, err
	}
	defer unix.Close(fd)
	var stat unix.Statx_t
	var filesystem unix.Statfs_t
	const wanted = unix.STATX_TYPE | unix.STATX_MODE | unix.STATX_NLINK
	err = errors.Join(unix.Statx(fd, "", unix.AT_EMPTY_PATH, wanted, &stat), unix.Fstatfs(fd, &filesystem))
	if err != nil {
		return false, false, err
	}
	isFolder = stat.Mode&unix.S_IFMT == unix.S_IFDIR
	covered = filesystem.Flags&unix.ST_RDONLY != 0
	if g.Op == mount.Hide {
		covered = covered && isMountPoint(&stat, in) && isMask(&stat, &filesystem)
	}
	return covered, isFolder, nil
}

func isMountPoint(stat *unix.Statx_t, in *folder) bool {
	if stat.Attributes_mask&unix.STATX_ATTR_MOUNT_ROOT == 0 {
		// gVisor does not say. A mask is in another file system than its folder.
		return unix.Mkdev(stat.Dev_major, stat.Dev_minor) != in.identity[0]
	}
	return stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}

// isMask recognises what carrel mounts over a hidden path. Being a mount point is not enough: the host may have
// renamed a read-only file there.
func isMask(stat *unix.Statx_t, filesystem *unix.Statfs_t) bool {
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFCHR:
		return true
	case unix.S_IFDIR:
		return filesystem.Type == unix.TMPFS_MAGIC && stat.Mode&0o666 == 0
	}
	// A generated file has been unlinked, and any file that the host put here would have a name.
	return filesystem.Type == unix.TMPFS_MAGIC && stat.Nlink == 0
}

func (w *Watch) pinAgain(f *folder) error {
	for ; f != nil; f = f.parent {
		if f.replaced {
			if err := w.live.Edit().Bind(f.path, f.path, 0).RunInChild(); err != nil && !isGone(err) {
				return err
			}
			f.replaced = false
		}
	}
	return nil
}
