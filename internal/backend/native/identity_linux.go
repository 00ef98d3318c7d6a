package native

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
)

// mapIdentity gives the command the caller's own uid and gid, and no other.
func mapIdentity(list *sys.List) {
	write := func(path, text string, tolerated ...unix.Errno) {
		file := list.Add(unix.SYS_OPENAT, sys.Int(unix.AT_FDCWD), sys.Str(path), sys.Int(unix.O_WRONLY|unix.O_CLOEXEC)).Tolerate(tolerated...).Result()
		list.Then(func() {
			list.Add(unix.SYS_WRITE, sys.Load(file), sys.Str(text), sys.Int(len(text)))
			list.Close(file)
		})
	}
	list.To("map the user into the namespace", "")
	// The files in /proc/self of a non-dumpable process belong to root.
	list.Add(unix.SYS_PRCTL, sys.Int(unix.PR_SET_DUMPABLE), sys.Int(1))
	write("/proc/self/setgroups", "deny")
	write("/proc/self/gid_map", fmt.Sprintf("%d %[1]d 1", unix.Getegid()))
	write("/proc/self/uid_map", fmt.Sprintf("%d %[1]d 1", unix.Geteuid()))

	list.To("set up the namespaces", "")
	// Not with the others, since an outer carrel may refuse this one. It only hides the cgroups' names.
	list.Add(unix.SYS_UNSHARE, sys.Int(unix.CLONE_NEWCGROUP)).Tolerate(unix.EPERM)
	// Conveniences, not walls, and containers refuse them: a name of its own, and
	// any port for servers inside, as root has outside.
	list.Add(unix.SYS_SETHOSTNAME, sys.Str(backend.Hostname), sys.Int(len(backend.Hostname))).Tolerate(unix.EPERM)
	write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0", unix.EROFS, unix.EACCES, unix.EPERM, unix.ENOENT)
}
