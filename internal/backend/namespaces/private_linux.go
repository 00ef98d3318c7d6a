package namespaces

import (
	"fmt"
	"os"

	"github.com/carrel-sandbox/carrel/internal/linux/mounts"
	"github.com/carrel-sandbox/carrel/mount"
)

// openPrivate returns what it has opened even if it fails.
func openPrivate(live mounts.Live, plan *mount.Plan) (folders []*os.File, err error) {
	for _, step := range plan.Steps {
		if step.Op == mount.Private && !plan.IsKeptHome(step) || step.Op == mount.BindOverlay && step.Draft == "" {
			// Under bubblewrap, each pinned folder is a tmpfs of its own.
			for _, path := range append([]string{step.Path}, step.Pinned...) {
				fd, err := live.Open(path, mounts.NoLinks)
				if err != nil {
					return folders, fmt.Errorf("cannot open the sandbox's %s to measure it: %w", path, err)
				}
				folders = append(folders, os.NewFile(uintptr(fd), path))
			}
		}
	}
	return folders, nil
}
