package observe

import (
	"fmt"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/linux/notify"
)

// Observer reports the calls that seccomp.Observed traps, and lets each continue.
type Observer struct {
	// Report receives each access.
	Report func(backend.Access)
	// OwnsSocket tells the sandbox's servers from the host's where they share a
	// network namespace. It is nil if the sandbox has one of its own.
	OwnsSocket func(inode uint64) bool
}

// Register adds the observer's handlers. Call it before adding any that may answer the same calls.
func (o Observer) Register(handlers notify.Handlers) {
	for _, table := range []map[int][]pathArg{pathArgs(), legacyPathArgs()} {
		for number, args := range table {
			handlers.Add(func(c *notify.Call) error { return o.reportPaths(c, args) }, number)
		}
	}
	handlers.Add(o.reportConnect, unix.SYS_CONNECT)
}

// pathArg says which arguments of a system call name a path, and what the call does to it.
type pathArg struct {
	dirfd, path int
	act         backend.Act
	// openFlags is the argument with open's flags, which may change the act.
	openFlags int
}

// at describes a directory descriptor that is followed by a path, as in the *at calls.
func at(dirfd int, act backend.Act) pathArg {
	return pathArg{dirfd: dirfd, path: dirfd + 1, act: act, openFlags: notify.NoArg}
}

// plain describes a path that is relative to the working directory.
func plain(path int, act backend.Act) pathArg {
	return pathArg{dirfd: notify.NoArg, path: path, act: act, openFlags: notify.NoArg}
}

func pathArgs() map[int][]pathArg {
	return map[int][]pathArg{
		unix.SYS_OPENAT:     {{dirfd: 0, path: 1, act: backend.Read, openFlags: 2}},
		unix.SYS_EXECVE:     {plain(0, backend.Execute)},
		unix.SYS_EXECVEAT:   {at(0, backend.Execute)},
		unix.SYS_CHDIR:      {plain(0, backend.Read)},
		unix.SYS_NEWFSTATAT: {at(0, backend.Look)},
		unix.SYS_STATX:      {at(0, backend.Look)},
		unix.SYS_FACCESSAT:  {at(0, backend.Look)},
		unix.SYS_FACCESSAT2: {at(0, backend.Look)},
		unix.SYS_MKDIRAT:    {at(0, backend.Create)},
		unix.SYS_UNLINKAT:   {at(0, backend.Remove)},
		unix.SYS_SYMLINKAT:  {at(1, backend.Create)},
		unix.SYS_LINKAT:     {at(2, backend.Create)},
		unix.SYS_RENAMEAT:   {at(0, backend.Remove), at(2, backend.Write)},
		unix.SYS_RENAMEAT2:  {at(0, backend.Remove), at(2, backend.Write)},
	}
}

func (o Observer) reportPaths(c *notify.Call, args []pathArg) error {
	for _, arg := range args {
		path, err := c.AbsolutePath(arg.dirfd, arg.path)
		if err == nil {
			o.Report(backend.Access{Act: arg.actOf(c), Path: path, Root: c.ProcPath("root")})
		}
	}
	return notify.ErrContinue
}

func (a pathArg) actOf(c *notify.Call) backend.Act {
	if a.openFlags == notify.NoArg {
		return a.act
	}
	flags := c.Int(a.openFlags)
	switch {
	case flags&(unix.O_ACCMODE|unix.O_CREAT|unix.O_TRUNC) != 0:
		return backend.Write
	case flags&unix.O_PATH != 0:
		return backend.Look
	}
	return a.act
}

// reportConnect reports a connection to a local port that the host serves and the
// sandbox does not. The gateway cannot, since no packet leaves the sandbox for it.
func (o Observer) reportConnect(c *notify.Call) error {
	data, err := c.Sockaddr(1)
	if err != nil {
		return notify.ErrContinue
	}
	to, err := data.IP()
	if err != nil || !notify.IsLocal(to) {
		return notify.ErrContinue
	}
	inside, _ := notify.TCPListeners(strconv.Itoa(c.Thread()), to.Port())
	if slices.ContainsFunc(inside, o.isOwn) {
		return notify.ErrContinue
	}
	onHost, _ := notify.TCPListeners("self", to.Port())
	if len(onHost) > 0 {
		o.Report(backend.Access{Act: backend.Reach, Path: fmt.Sprint("localhost:", to.Port())})
	}
	return notify.ErrContinue
}

func (o Observer) isOwn(listener notify.TCPListener) bool {
	return o.OwnsSocket == nil || o.OwnsSocket(listener.Inode)
}
