package bwrap

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/backend/namespaces"
	"github.com/carrel-sandbox/carrel/internal/linux/forkexec"
	"github.com/carrel-sandbox/carrel/internal/linux/hostcheck"
	"github.com/carrel-sandbox/carrel/internal/linux/mounts"
	"github.com/carrel-sandbox/carrel/mount"
)

// finish checks and completes bubblewrap's mounts, and only then lets init lock itself down.
func (l *launch) finish(sandbox *namespaces.Sandbox) error {
	complete := l.complete
	if l.large {
		complete = l.replaceRoot
	}
	if err := l.withMounts(sandbox, complete); err != nil {
		return err
	}
	if l.plan.Nested {
		if err := l.withMounts(sandbox, nest); err != nil {
			return err
		}
	}
	return sandbox.StartLockdown()
}

// withMounts calls edit with init's mounts as they are now.
func (l *launch) withMounts(sandbox *namespaces.Sandbox, edit func(mounts.Live) error) error {
	handles, err := sandbox.PeekAtMounts()
	if err != nil {
		return l.explain(err)
	}
	defer handles.Network.Close()
	l.network = int(handles.Network.Fd())
	live, err := mounts.Join(handles.MountNamespace, handles.Root)
	if err != nil {
		return err
	}
	defer live.Close()
	return edit(live)
}

func (l *launch) complete(live mounts.Live) error {
	if err := l.verifyAll(live); err != nil {
		return err
	}
	if err := l.mountTheRest(live); err != nil {
		return err
	}
	if !copiesMounts(l.plan) {
		return nil
	}
	return l.addLayers(live)
}

// replaceRoot mounts the plan as the native backend does. pivot_root moves init to the new root too.
func (l *launch) replaceRoot(live mounts.Live) error {
	proc := mounts.ProcFor(false)
	proc.Ready = true
	edit := live.Edit()
	mounts.Build(edit.List, l.plan, proc)
	err := edit.RunExplained()
	if failure, ok := errors.AsType[*forkexec.Error](err); ok && failure.Action == mounts.OverlayAction {
		if remedy := mounts.OverlayRemedy(err); remedy != "" {
			return fmt.Errorf("%w; %s", err, remedy)
		}
	}
	return err
}

// verifyAll checks that each mount is the file that was opened.
func (l *launch) verifyAll(live mounts.Live) error {
	for _, step := range l.plan.Steps {
		if want, bound := l.sources[step.Path]; bound {
			if err := verify(live, step, want); err != nil {
				return fmt.Errorf("bubblewrap did not mount %s as asked: %w", step.Path, err)
			}
		}
	}
	return nil
}

// mountTheRest makes the mounts that bubblewrap has no option for.
func (l *launch) mountTheRest(live mounts.Live) error {
	edit := live.EditAllowingPing(l.network, unix.Getegid()).Isolate()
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
	isWritable := filesystem.Flags&unix.ST_RDONLY == 0
	if got.Dev != want.Dev || got.Ino != want.Ino || isBoundReadOnly(step) && isWritable {
		return errors.New("the path changed during the start; find out what is changing it")
	}
	return nil
}

// addLayers goes from the deepest step up, since each layer copies the mounts beneath it.
func (l *launch) addLayers(live mounts.Live) error {
	for i, step := range slices.Backward(l.plan.Steps) {
		var err error
		switch {
		case step.IsLink && (step.Op == mount.Hide || step.Op == mount.ReadOnly):
			err = live.Edit().Restrict(step.Op, step.Path, false).RunInChild()
		case step.Op == mount.BindOverlay:
			if step.Draft != "" {
				err = live.Draft(l.plan, i).RunInChild()
			} else {
				err = live.Edit().Overlay(l.plan, i).RunInChild()
			}
			if remedy := mounts.OverlayRemedy(err); remedy != "" {
				return fmt.Errorf("cannot overlay %s: %w; %s", step.Path, err, remedy)
			}
		}
		if err != nil {
			return fmt.Errorf("cannot finish bubblewrap's mount of %s: %w", step.Path, err)
		}
	}
	return nil
}

func nest(live mounts.Live) error {
	var proc unix.Statfs_t
	if fd, err := unix.Openat2(live.Root, "proc", mounts.NoLinks); err == nil {
		_ = unix.Fstatfs(fd, &proc) // if this fails, so does what follows
		unix.Close(fd)
	}
	if proc.Flags&unix.ST_RDONLY != 0 {
		return backend.Unavailable{
			Cause:  errors.New("a new /proc is read-only here, and nested needs to write in it"),
			Remedy: "as root inside another carrel, use --backend native --weak",
		}
	}
	edit := live.Edit()
	if err := mounts.Nest(edit.List, mounts.ProcFor(false)); err != nil {
		return err
	}
	if err := edit.RunInChild(); err != nil {
		return fmt.Errorf("cannot prepare for inner namespaces: %w; %s", err, hostcheck.RightsRemedy)
	}
	return nil
}
