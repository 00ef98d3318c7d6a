package broker

import (
	"bytes"
	"crypto/rand"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux"
	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
	"github.com/carrel-sandbox/carrel/internal/linux/notify"
)

// boundSocket is a socket file that the sandbox made. The time tells it from a
// later one with the same inode number.
type boundSocket struct {
	device, inode uint64
	made          unix.Timespec
}

// unixName returns a path, or an abstract name that starts with NUL. That name
// is moved under the run's id, where no other agent's can be.
func (b *Broker) unixName(a notify.Sockaddr) (string, error) {
	name := a[2:]
	prefix := "\x00" + b.Run + "/"
	switch {
	case a.Family() != unix.AF_UNIX:
		return "", unix.EINVAL
	case len(name) == 0:
		return prefix + rand.Text()[:8], nil
	case name[0] == 0:
		return prefix + strings.TrimPrefix(string(bytes.TrimRight(name[1:], "\x00")), prefix[1:]), nil
	}
	path, _, _ := bytes.Cut(name, []byte{0})
	return string(path), nil
}

func (b *Broker) bindUnix(c *notify.Call, s socket, to notify.Sockaddr) error {
	name, err := b.unixName(to)
	if err != nil {
		return err
	}
	if name[0] == 0 {
		return unix.Bind(s.fd, &unix.SockaddrUnix{Name: name})
	}
	var began unix.Timespec
	err = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &began)
	if err != nil {
		return err
	}
	err = b.bindConfined(c, s, to)
	if err != nil {
		return err
	}
	file, identity, _, err := openSocket(c, name)
	if err != nil {
		return nil // the socket is bound, but its file is gone already
	}
	unix.Close(file)
	// By now the command may have put an older socket of the host's under that name.
	if identity.made.Nano() >= began.Nano() {
		b.bound.put(identity, struct{}{}, maxBound)
	}
	return nil
}

// bindConfined makes the socket's file from a child that is under the command's
// own Landlock rules, and in its working directory.
func (b *Broker) bindConfined(c *notify.Call, s socket, to notify.Sockaddr) error {
	folder, err := c.OpenFD(unix.AT_FDCWD)
	if err != nil {
		return err
	}
	defer unix.Close(folder)
	b.rulesetInUse.RLock()
	defer b.rulesetInUse.RUnlock()
	list := &sys.List{}
	linux.DropPrivileges(list)
	list.Add(unix.SYS_LANDLOCK_RESTRICT_SELF, list.Pass("ruleset", b.Ruleset))
	list.Add(unix.SYS_FCHDIR, list.Pass("folder", folder))
	list.Add(unix.SYS_UMASK, sys.Int(0o077))
	list.Add(unix.SYS_BIND, list.Pass("socket", s.fd), sys.Bytes(to), sys.Int(len(to)))
	return list.RunInChild()
}

func openSocket(c *notify.Call, name string) (file int, identity boundSocket, path string, err error) {
	file, err = c.OpenPath(unix.AT_FDCWD, name, 0)
	if err != nil {
		return -1, identity, "", err
	}
	var stat unix.Stat_t
	err = unix.Fstat(file, &stat)
	if err == nil {
		path, err = os.Readlink(notify.PathOfFD(file))
	}
	if err != nil {
		unix.Close(file)
	}
	return file, boundSocket{stat.Dev, stat.Ino, stat.Mtim}, path, err
}

func (b *Broker) connectUnix(c *notify.Call, s socket, to notify.Sockaddr) error {
	name, err := b.unixName(to)
	if err != nil {
		return err
	}
	if name[0] == 0 {
		return connect(s.fd, &unix.SockaddrUnix{Name: name})
	}
	file, identity, path, err := openSocket(c, name)
	if err != nil {
		return err
	}
	defer unix.Close(file)
	own := b.bound.has(identity) && b.Writable(path)
	if !own && !b.Reachable(path) {
		return unix.EACCES
	}
	return connect(s.fd, &unix.SockaddrUnix{Name: notify.PathOfFD(file)})
}
