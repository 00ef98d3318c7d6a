package gitdir

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/mounts"
	"github.com/carrel-sandbox/carrel/internal/linux/notify"
)

// An agent's private copies are kept in .git/carrel/OWNER, where git does not look, so that they last as long
// as the repository. Each is named after the host's path, and is mounted on that path in the sandbox.

// maxCopies bounds the entries in an agent's folder, and so the mounts that it can have the supervisor make.
const maxCopies = 4000

func (b *Broker) copiesIn(top string) string { return top + "/" + privateFolder + "/" + b.Owner }

// copyPath returns where the copy of p.copied is kept. Escaping leaves no @, which is free for suffixes.
func (b *Broker) copyPath(p place) string {
	relative, _ := filepath.Rel(p.top.Path, p.copied)
	return b.copiesIn(p.top.Path) + "/" + url.QueryEscape(relative)
}

func (b *Broker) hasCopy(p place) bool {
	_, err := lstat(b.copyPath(p))
	return err == nil
}

// prepareCopy makes the agent's folder.
func (b *Broker) prepareCopy(p place) error {
	folder := b.copiesIn(p.top.Path)
	// If one of these fails for a reason other than EEXIST, so does the listing.
	_ = mkdir(path.Dir(folder), 0o777)
	_ = mkdir(folder, 0o700)
	names, err := listNames(folder)
	if len(names) >= maxCopies {
		return unix.ENOSPC
	}
	return err
}

// removeEmptyCopies removes an agent's folder and the one above it. That fails unless they are empty.
func removeEmptyCopies(folder string) {
	_ = unlink(folder, unix.AT_REMOVEDIR)
	_ = unlink(path.Dir(folder), unix.AT_REMOVEDIR)
}

// eachCopy visits the agent's copies, as far as this profile allows them.
func (b *Broker) eachCopy(visit func(place)) {
	for _, top := range b.Folders {
		names, _ := listNames(b.copiesIn(top.Path)) // most agents have none
		for _, name := range names[:min(len(names), maxCopies)] {
			relative, err := url.QueryUnescape(name)
			if err != nil || strings.Contains(name, "@") {
				continue
			}
			p, found := b.find(path.Join(top.Path, relative))
			if found && p.top == top && p.copied == p.path && !p.foreign && !b.isDenied(p) {
				visit(p)
			}
		}
	}
}

// Refresh brings the private copies up to date, and mounts those that are not mounted. A mount
// falls off when the host replaces the file beneath it. c is nil at the start of the sandbox.
func (b *Broker) Refresh(c *notify.Call) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.closed {
		return
	}
	b.eachCopy(func(p place) { b.refreshCopy(c, p) })
	b.findFlaggedIndexes()
	if c == nil {
		return // reading an index can wait until git starts
	}
	for gitDir := range b.indexes {
		b.refreshIndex(c, gitDir)
	}
}

func (b *Broker) refreshCopy(c *notify.Call, p place) {
	if _, err := lstat(p.copied); err != nil || !b.hasCopy(p) {
		return
	}
	var err error
	switch {
	case p.class != private:
		err = b.mergeConfig(c, p)
	case !p.inOperation():
		err = b.mergeHooks(c, p)
	case b.ownsOperation(p):
		err = b.show(c, b.copyPath(p), p.copied)
	}
	if isWorthAWarning(err) {
		b.Warn(fmt.Sprintf("cannot give the command its own %s: %v; to start afresh, remove %s", p.copied, err,
			b.copyPath(p)))
	}
}

// isWorthAWarning takes an error of mounting a copy. It is no fault if the caller has been killed, or if an inner
// sandbox does not have the path.
func isWorthAWarning(err error) bool {
	return err != nil && !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ESRCH)
}

// show mounts a copy on the host's path, read-only like all around it, unless it is there already.
func (b *Broker) show(c *notify.Call, source, target string) error {
	if b.Nested && c != nil && b.isInner(c) {
		inner, err := mountsOf(c)
		if err != nil {
			return err
		}
		defer inner.Close()
		err = showIn(inner, source, target)
		if err != nil {
			return err
		}
	}
	return showIn(b.Mounts, source, target)
}

func showIn(live mounts.Live, source, target string) error {
	// The host may replace the target between the look-up and the mount.
	const attempts = 5
	var err error
	for range attempts {
		var fd int
		fd, err = unix.Openat2(live.Root, "."+target, mounts.NoLinks)
		if err != nil {
			return err
		}
		isShown := isSameFile(fd, source)
		var stat unix.Stat_t
		_ = unix.Fstat(fd, &stat)
		unix.Close(fd)
		if isShown {
			return nil
		}
		// A config file's copy is made anew at each change. A folder's is not, and its mount may cover a denial.
		if isRegular(stat) {
			err = live.Replace(source, target)
		} else {
			err = live.Edit().Bind(source, target, unix.MOUNT_ATTR_RDONLY).RunInChild()
		}
		if err == nil {
			return nil
		}
	}
	return err
}
