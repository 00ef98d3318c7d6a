package private

import (
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/mount"
)

// maxDiscarded bounds the result of Discarded.
const maxDiscarded = 64

// Discarded names the work that is lost with a throw-away home. began is when the run began.
//
// Dotfiles are taken for caches and settings, unless they are older than the run: mv keeps a file's time, so such a
// file was moved there from a workspace.
func Discarded(home *os.File, plan *mount.Plan, began time.Time) []string {
	if plan.HomeSource != "" {
		return nil
	}
	// The kernel stamps files with a clock that lags by up to one tick.
	const longestTick = 10 * time.Millisecond
	s := leftovers{planned: map[string]mount.Op{}, began: began.Add(-longestTick)}
	for _, step := range plan.Steps {
		// A later grant plans the folders that lead to it, and one of those may be a mount already.
		_, isPlanned := s.planned[step.Path]
		if fsutil.Beneath(step.Path, plan.Home) && (!isPlanned || step.Op != mount.Folder) {
			s.planned[step.Path] = step.Op
		}
	}
	s.visit(home, plan.Home, false)
	return s.found
}

// leftovers is a search of the home folder, and of the folders in it that lead to grants.
type leftovers struct {
	planned map[string]mount.Op
	began   time.Time
	found   []string
}

func (s *leftovers) visit(folder *os.File, path string, inDotfile bool) {
	names, _ := folder.Readdirnames(16*maxDiscarded + len(s.planned))
	slices.Sort(names)
	for _, name := range names {
		isDotfile := inDotfile || strings.HasPrefix(name, ".")
		switch op, isPlanned := s.planned[path+"/"+name]; {
		case len(s.found) == maxDiscarded:
			return
		case op == mount.Folder:
			const flags = unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
			if fd, err := unix.Openat(int(folder.Fd()), name, flags, 0); err == nil {
				inner := os.NewFile(uintptr(fd), name)
				s.visit(inner, path+"/"+name, isDotfile)
				inner.Close()
			}
		case !isPlanned && (!isDotfile || s.isOlderThanRun(folder, name)):
			s.found = append(s.found, path+"/"+name)
		}
	}
}

func (s *leftovers) isOlderThanRun(folder *os.File, name string) bool {
	var stat unix.Stat_t
	err := unix.Fstatat(int(folder.Fd()), name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	return err == nil && time.Unix(stat.Mtim.Unix()).Before(s.began)
}
