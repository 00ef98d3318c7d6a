package remount

import (
	"errors"
	"fmt"
	"path"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/mounts"
	"github.com/carrel-sandbox/carrel/mount"
)

// Watch keeps a sandbox's denials in place.
type Watch struct {
	live   mounts.Live
	relaid func(mount.Guard, error)
	stop   int
	done   chan struct{}

	notifier *notifier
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

// Start watches until Close. relaid hears of each denial that is laid again, and
// of a failure, which ends the watch. live must stay open until then.
func Start(live mounts.Live, guards []mount.Guard, relaid func(mount.Guard, error)) (*Watch, error) {
	stop, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("cannot watch the denied paths: %w", err)
	}
	w := &Watch{live: live, relaid: relaid, stop: stop, done: make(chan struct{}), grants: arrange(guards), watched: map[int]*folder{}}
	watching := make(chan error)
	go w.run(watching)
	if err := <-watching; err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

// Close ends the watch.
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
		if known[folderPath] = f; len(folderPath) <= len(grant) {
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
	if w.notifier, err = newNotifier(w.stop); err != nil {
		watching <- fmt.Errorf("cannot watch the denied paths: %w", err)
		return
	}
	defer func() {
		for fd := range w.watched {
			unix.Close(fd)
		}
		unix.Close(w.notifier.signals)
	}()
	err = w.checkAll(w.grants, true)
	if watching <- err; err != nil {
		return
	}
	for err == nil {
		var changed map[int]bool
		if changed, err = w.notifier.wait(); len(changed) == 0 {
			break
		}
		err = w.checkAll(w.foldersOf(changed), false)
	}
	if err != nil {
		w.relaid(mount.Guard{}, err)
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

// follow moves the watch to whichever folder has f's path now.
func (w *Watch) follow(f *folder, first bool) error {
	fd, err := unix.Openat2(w.live.Root, "."+f.path, &unix.OpenHow{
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
	f.fd, f.identity, f.replaced = fd, [2]uint64{stat.Dev, stat.Ino}, !first
	w.watched[fd] = f
	return w.notifier.watch(fd)
}

// check lays g again if its path is bare.
func (w *Watch) check(g mount.Guard, in *folder, first bool) error {
	if g.Op == mount.Symlink {
		return w.checkLink(g)
	}
	// The file may change again before the mount, from a folder to a file for instance.
	const attempts = 3
	var err error
	for range attempts {
		var holds, isFolder bool
		if holds, isFolder, err = w.holds(g); holds || isGone(err) {
			return nil
		} else if err != nil {
			return err
		}
		if err = w.live.Edit().Restrict(g.Op, g.Path, isFolder).RunInChild(); err == nil {
			if !first || g.Absent {
				w.relaid(g, nil)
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

func (w *Watch) holds(g mount.Guard) (holds, isFolder bool, err error) {
	fd, err := unix.Openat2(w.live.Root, "."+g.Path, mounts.LastLink)
	if err != nil {
		return false, false, err
	}
	defer unix.Close(fd)
	var stat unix.Statx_t
	var filesystem unix.Statfs_t
	if err := errors.Join(unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_TYPE|unix.STATX_MODE|unix.STATX_NLINK, &stat), unix.Fstatfs(fd, &filesystem)); err != nil {
		return false, false, err
	}
	isFolder = stat.Mode&unix.S_IFMT == unix.S_IFDIR
	holds = filesystem.Flags&unix.ST_RDONLY != 0
	if g.Op == mount.Hide {
		// Being a mount point is not enough: the host may have renamed a read-only file here.
		isMask := stat.Mode&unix.S_IFMT == unix.S_IFCHR || isFolder && filesystem.Type == unix.TMPFS_MAGIC && stat.Mode&0o777 == 0o111
		// A generated file has no name of its own, as any that the host put here would.
		isMask = isMask || !isFolder && filesystem.Type == unix.TMPFS_MAGIC && stat.Nlink == 0
		holds = holds && isMask && stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
	}
	return holds, isFolder, nil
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
