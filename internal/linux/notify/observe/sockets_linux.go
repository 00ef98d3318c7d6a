package observe

import (
	"bytes"
	"errors"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/event"
	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/linux/notify"
)

// Sockets reports the connections to Unix sockets that a wall may stop, whether or not the command is traced.
type Sockets struct {
	spec   *backend.Spec
	closed bool
	// A socket that was made before since is the host's.
	since time.Time
}

// NewSockets is for a sandbox in which no command has run yet. closed says that a socket of the host's is closed
// even where it can be seen, unless it is granted.
func NewSockets(spec *backend.Spec, closed bool) Sockets {
	// Files get their times from this clock, which lags behind the usual one.
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // every kernel has it
	return Sockets{spec: spec, closed: closed, since: time.Unix(now.Unix())}
}

// Register adds the handler. Call it before adding any that may answer the same call.
func (s Sockets) Register(handlers notify.Handlers) { handlers.AddQuick(s.report, unix.SYS_CONNECT) }

func (s Sockets) report(c *notify.Call) error {
	name := socketPath(c)
	if !path.IsAbs(name) || isRoutine(name) || !s.isStopped(c, name) {
		return notify.ErrContinue
	}
	s.spec.Accesses.Report(backend.Access{Refusal: &event.Refusal{Cause: event.HostSocket, Path: name}})
	return notify.ErrContinue
}

// socketPath returns "" for an address of any other kind.
func socketPath(c *notify.Call) string {
	const familySize = 2
	address, err := c.Sockaddr(1)
	if err != nil || address.Family() != unix.AF_UNIX || len(address) > unix.SizeofSockaddrUnix {
		return ""
	}
	name, _, _ := bytes.Cut(address[familySize:], []byte{0})
	return string(name)
}

// isRoutine is true of the sockets that libc tries for each look-up or log message, and does without.
func isRoutine(name string) bool {
	routine := []string{"/var/run/nscd", "/run/nscd", "/run/systemd", "/var/lib/sss", "/dev/log"}
	return slices.ContainsFunc(routine, func(folder string) bool { return fsutil.Within(name, folder) })
}

func (s Sockets) isStopped(c *notify.Call, name string) bool {
	root, err := c.OpenProc("root", unix.O_PATH)
	if err != nil {
		return false
	}
	defer unix.Close(root)
	fd, err := fsutil.OpenInRoot(root, name, 0)
	if err != nil {
		return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EACCES)
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil {
		return false
	}
	isMasked := stat.Mode&unix.S_IFMT != unix.S_IFSOCK
	return isMasked || s.closed && time.Unix(stat.Mtim.Unix()).Before(s.since)
}
