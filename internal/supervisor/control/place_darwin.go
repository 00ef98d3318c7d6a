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
)

// Folder returns the folder that no sandbox may see. It depends on no variable,
// so that every run hides the same one, and is short, as a socket's path must be.
func Folder() string { return fmt.Sprintf("/private/tmp/carrel-%d", os.Geteuid()) }

func place() string { return Folder() + "/" }

func prepare() error {
	if err := os.Mkdir(Folder(), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	var stat unix.Stat_t
	if err := unix.Lstat(Folder(), &stat); err != nil || int(stat.Uid) != os.Geteuid() || stat.Mode != syscall.S_IFDIR|0o700 {
		return fmt.Errorf("%s is not a private folder of yours; remove it", Folder())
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
	folder, err := os.Open(Folder())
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
