package control

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/private"
)

func folder() string { return private.RuntimeFolder(os.Geteuid()) }

func place() string { return folder() + "/" }

func prepare() error {
	if err := os.Mkdir(folder(), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	var stat unix.Stat_t
	if err := unix.Lstat(folder(), &stat); err != nil || int(stat.Uid) != os.Geteuid() || stat.Mode != syscall.S_IFDIR|0o700 {
		return fmt.Errorf("%s is not a private folder of yours; remove it", folder())
	}
	return nil
}

// forget removes a socket that refused a connection, unless its run may be just about to listen.
func forget(a Address) {
	if info, err := os.Lstat(a.socket()); err == nil && time.Since(info.ModTime()) > time.Minute {
		os.Remove(a.socket())
	}
}

func listening() ([]string, error) {
	if err := prepare(); err != nil {
		return nil, err
	}
	folder, err := os.Open(folder())
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	return folder.Readdirnames(0)
}

func credentials(conn *net.UnixConn) (uid, pid int, err error) {
	err = fsutil.WithFD(conn, func(fd int) error {
		peer, err := unix.GetsockoptXucred(fd, unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
		if err == nil {
			uid = int(peer.Uid)
			pid, err = unix.GetsockoptInt(fd, unix.SOL_LOCAL, unix.LOCAL_PEERPID)
		}
		return err
	})
	return uid, pid, err
}

func isStopped(pid int) bool {
	const sstop = 4 // from <sys/proc.h>
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	return err == nil && info.Proc.P_stat == sstop
}
