package mounts

import (
	"strconv"

	"golang.org/x/sys/unix"

	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
)

// BoundShares returns the calls that set the counters in /proc/sys/user of the sandbox's user
// namespace, and the number of its terminals. Changing either takes a capability that no command has.
func (l Live) BoundShares(counters map[string]int64, terminals int64) *sys.List {
	c := calls{List: &sys.List{}}
	l.enterUserNamespace(c)
	// Any /proc shows the counters of its reader's namespace. In a container, /proc/sys is read-only.
	for name, count := range counters {
		c.WriteFile("/proc/sys/user/"+name, strconv.FormatInt(count, 10), unix.EROFS, unix.EACCES)
	}
	if terminals > 0 {
		e := l.enterMountNamespace(c)
		// An option that is left out would go back to its default.
		e.reconfigure("/dev/pts", append(terminalOptions(), "max", strconv.FormatInt(terminals, 10)))
	}
	return c.List
}
