package sandbox

import (
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/mount"
)

// discarded names what the command left in its throw-away home. Dotfiles are
// only caches and settings, but anything else may be work.
func discarded(home *os.File, plan *mount.Plan) []string {
	if plan.HomeSource != "" {
		return nil
	}
	planned := map[string]mount.Op{}
	for _, step := range plan.Steps {
		if step.CreateIn == plan.Home {
			planned[step.Path] = step.Op
		}
	}
	var lost []string
	var visit func(folder *os.File, path string)
	visit = func(folder *os.File, path string) {
		const enough = 16 * maxListed
		names, _ := folder.Readdirnames(enough + len(planned))
		slices.Sort(names)
		for _, name := range names {
			switch op := planned[path+"/"+name]; {
			case strings.HasPrefix(name, ".") || len(lost) == maxListed:
			case op == 0:
				lost = append(lost, path+"/"+name)
			case op == mount.Folder:
				if fd, err := unix.Openat(int(folder.Fd()), name, unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err == nil {
					inner := os.NewFile(uintptr(fd), name)
					visit(inner, path+"/"+name)
					inner.Close()
				}
			}
		}
	}
	visit(home, plan.Home)
	return lost
}
