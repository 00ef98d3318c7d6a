package namespaces

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
	"github.com/carrel-sandbox/carrel/internal/linux/mounts"
	"github.com/carrel-sandbox/carrel/internal/linux/pid1"
	"github.com/carrel-sandbox/carrel/mount"
)

// segments lists those of the IPC namespace that it was opened in.
const segments = "/proc/sysvipc/shm"

// handSegments hands over a folder, which lists nothing, if the kernel has no System V IPC.
func handSegments(program *pid1.Program) {
	list, handed := program.Setup, program.Hand()
	list.To("open", segments)
	list.Add(unix.SYS_OPENAT, sys.Int(unix.AT_FDCWD), sys.Str("/"), sys.Int(unix.O_CLOEXEC)).Into(handed)
	opened := list.Add(unix.SYS_OPENAT, sys.Int(unix.AT_FDCWD), sys.Str(segments), sys.Int(unix.O_CLOEXEC)).Tolerate(unix.ENOENT).Result()
	list.Then(func() {
		list.Add(unix.SYS_DUP3, sys.Load(opened), sys.Load(handed), sys.Int(unix.O_CLOEXEC))
		list.Close(opened)
	})
}

// openPrivate returns what it has opened even if it fails.
func openPrivate(live mounts.Live, plan *mount.Plan) (folders []*os.File, err error) {
	for _, step := range plan.Steps {
		if step.Op == mount.Private && !plan.IsKeptHome(step) || step.Op == mount.BindOverlay {
			// Under bubblewrap, each pinned folder is a tmpfs of its own.
			for _, path := range append([]string{step.Path}, step.Pinned...) {
				fd, err := unix.Openat2(live.Root, "."+path, mounts.NoLinks)
				if err != nil {
					return folders, fmt.Errorf("cannot open the sandbox's %s to measure it: %w", path, err)
				}
				folders = append(folders, os.NewFile(uintptr(fd), path))
			}
		}
	}
	return folders, nil
}
