package pid1

import (
	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/startlimit"
)

// callersFileLimit returns the limit for the command, or nil if it is this process's.
func callersFileLimit() *unix.Rlimit {
	var limit unix.Rlimit
	if startlimit.OpenFiles == 0 || unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil || limit.Cur != limit.Max-1 {
		return nil
	}
	limit.Cur = min(startlimit.OpenFiles, limit.Max)
	return &limit
}
