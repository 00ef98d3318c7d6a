package private

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/mount"
)

// PrepareHome creates the home, and in it a place for each grant that lies in the
// home folder: a mount point or, with asLinks, a link to the host's path.
//
// The agent has written in that folder before, and another run may be writing there
// now. So every name is created from its parent's descriptor, and no link is followed.
func PrepareHome(plan *mount.Plan, asLinks bool) error {
	if plan.HomeSource == "" {
		return nil
	}
	home, err := fsutil.MkdirAllNoFollow(plan.HomeSource)
	if err != nil {
		return fmt.Errorf("cannot make the home %s: %w", plan.HomeSource, err)
	}
	unix.Close(home)
	for _, step := range plan.Steps {
		if step.CreateIn != plan.Home {
			continue
		}
		if asLinks && step.Op != mount.Folder {
			step.Op = mount.Symlink
			step.Text = step.Path
		}
		path := plan.HomeSource + strings.TrimPrefix(step.Path, plan.Home)
		if err := place(path, step); err != nil {
			return fmt.Errorf("%s is in the way of %s: %w; remove it from the agent's home", path, step.Path, err)
		}
	}
	return nil
}

func place(path string, step mount.Step) error {
	parent, err := fsutil.MkdirAllNoFollow(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer unix.Close(parent)
	name := filepath.Base(path)
	var stat unix.Stat_t
	if unix.Fstatat(parent, name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil {
		if fits, err := clearAway(parent, name, stat, step); fits || err != nil {
			return err
		}
	}
	switch {
	case step.Op == mount.Symlink:
		err = unix.Symlinkat(step.Text, parent, name)
	case step.IsFolder:
		err = unix.Mkdirat(parent, name, 0o700)
	default:
		var fd int
		fd, err = unix.Openat(parent, name, unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
		unix.Close(fd)
	}
	if errors.Is(err, unix.EEXIST) {
		return nil // another run was quicker
	}
	return err
}

// clearAway removes what does not fit the step, if nothing is lost by that: a
// link, or an empty file or folder, as a run on another backend leaves.
func clearAway(parent int, name string, stat unix.Stat_t, step mount.Step) (fits bool, err error) {
	switch kind := stat.Mode & unix.S_IFMT; {
	case kind == unix.S_IFLNK:
		text, err := fsutil.ReadlinkAt(parent, name)
		if err == nil && step.Op == mount.Symlink && text == step.Text {
			return true, nil
		}
	case step.Op != mount.Symlink && step.IsFolder == (kind == unix.S_IFDIR):
		return true, nil
	case kind == unix.S_IFDIR:
		return false, unix.Unlinkat(parent, name, unix.AT_REMOVEDIR)
	case stat.Size > 0:
		return false, unix.EEXIST
	}
	return false, unix.Unlinkat(parent, name, 0)
}
