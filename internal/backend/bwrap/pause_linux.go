package bwrap

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/linux/hostcheck"
	"github.com/carrel-sandbox/carrel/internal/linux/mounts"
	"github.com/carrel-sandbox/carrel/mount"
)

// pause is init's half: it hands over its mount namespace and root, and waits for a word.
func pause() error {
	namespace, namespaceErr := unix.Open("/proc/self/ns/mnt", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	defer unix.Close(namespace)
	root, rootErr := unix.Open("/", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	defer unix.Close(root)
	line := os.NewFile(pauseFD, "line to the supervisor")
	defer line.Close()
	err := cmp.Or(namespaceErr, rootErr)
	if err == nil {
		err = unix.Sendmsg(pauseFD, []byte{0}, unix.UnixRights(namespace, root), nil, 0)
	}
	if err == nil {
		_, err = line.Read(make([]byte, 1))
	}
	return err
}

// openPause returns init's end of the line.
func (l *launch) openPause() (int, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		l.pause = os.NewFile(uintptr(ends[0]), "line to init")
	}
	return ends[1], err
}

func (l *launch) finishDuringPause() error {
	rights := make([]byte, unix.CmsgSpace(2*4))
	var size int
	for err := error(unix.EINTR); errors.Is(err, unix.EINTR); {
		_, size, _, _, err = unix.Recvmsg(int(l.pause.Fd()), make([]byte, 1), rights, unix.MSG_CMSG_CLOEXEC)
	}
	var fds []int
	if controls, _ := unix.ParseSocketControlMessage(rights[:max(0, size)]); len(controls) == 1 {
		fds, _ = unix.ParseUnixRights(&controls[0])
	}
	if len(fds) != 2 {
		return l.explain(errors.New("the sandbox's init did not hand over its mounts"))
	}
	live, err := mounts.Join(fds[0], fds[1])
	if err != nil {
		return err
	}
	defer live.Close()
	if err = l.inspect(live); err == nil {
		err = l.addLayers(live)
	}
	if err == nil && l.plan.Nested {
		err = nest(live)
	}
	if err == nil {
		_, err = l.pause.Write([]byte{0})
	}
	return err
}

// addLayers goes from the deepest step up, since each layer copies the mounts beneath it.
func (l *launch) addLayers(live mounts.Live) error {
	for i, step := range slices.Backward(l.plan.Steps) {
		var err error
		switch {
		case step.IsLink && (step.Op == mount.Hide || step.Op == mount.ReadOnly):
			err = live.Edit().Restrict(step.Op, step.Path, false).RunInChild()
		case step.Op == mount.BindOverlay:
			err = live.Edit().Overlay(l.plan, i).RunInChild()
			if mend := mounts.OverlayMend(err); mend != "" {
				return fmt.Errorf("cannot overlay %s: %w; %s", step.Path, err, mend)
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
		return backend.Unavailable{Cause: errors.New("a new /proc is read-only here, and nested needs to write in it"), Mend: "as root inside another carrel, use --backend native --weak"}
	}
	edit := live.Edit()
	if err := mounts.Nest(edit.List, mounts.FreshProc); err != nil {
		return err
	}
	if err := edit.RunInChild(); err != nil {
		return fmt.Errorf("cannot prepare for inner namespaces: %w; %s", err, hostcheck.RightsRemedy)
	}
	return nil
}
