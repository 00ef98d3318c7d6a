package bwrap

import (
	"cmp"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/mounts"
	"github.com/carrel-sandbox/carrel/mount"
)

// inspect checks that each mount is the file that was opened, and then lays what bubblewrap cannot.
func (l *launch) inspect(live mounts.Live) error {
	for _, step := range l.plan.Steps {
		if want, bound := l.sources[step.Path]; bound {
			if err := verify(live, step, want); err != nil {
				return fmt.Errorf("bubblewrap did not mount %s as asked: %w", step.Path, err)
			}
		}
	}
	edit := live.Edit().Isolate()
	for _, file := range l.staged {
		edit.Bind(file.at, file.belongs, 0)
	}
	// Or root could chmod the host's /dev/null. bubblewrap's own read-only mounts are nodev.
	for _, path := range mount.DeviceFiles() {
		edit.Bind(path, path, unix.MOUNT_ATTR_RDONLY)
	}
	for _, step := range l.plan.Steps {
		if step.Op == mount.BindDevice {
			edit.Bind(step.Path, step.Path, unix.MOUNT_ATTR_RDONLY)
		}
		// Not --size, which older versions lack and which leaves the number of files open.
		if step.Op == mount.Private && !l.plan.IsKeptHome(step) && l.plan.PrivateSize > 0 {
			for _, path := range append([]string{step.Path}, step.Pinned...) {
				edit.Bound(path, l.plan)
			}
		}
	}
	if err := edit.RunInChild(); err != nil {
		return fmt.Errorf("cannot finish bubblewrap's mounts: %w", err)
	}
	return nil
}

func verify(live mounts.Live, step mount.Step, want unix.Stat_t) error {
	fd, err := unix.Openat2(live.Root, "."+step.Path, mounts.NoLinks)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var got unix.Stat_t
	var filesystem unix.Statfs_t
	if err := cmp.Or(unix.Fstat(fd, &got), unix.Fstatfs(fd, &filesystem)); err != nil {
		return err
	}
	readOnly := step.Op == mount.BindRead || step.Op == mount.ReadOnly || step.Op == mount.BindOverlay
	if got.Dev != want.Dev || got.Ino != want.Ino || readOnly && filesystem.Flags&unix.ST_RDONLY == 0 {
		return errors.New("the path changed during the start; find out what is changing it")
	}
	return nil
}
