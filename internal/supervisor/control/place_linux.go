package control

import (
	"fmt"
	"net"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
)

// place is in the abstract namespace, which belongs to the host's network. No
// grant of a path can show such a socket, and it vanishes with its process.
func place() string { return fmt.Sprintf("@carrel/%d/", os.Geteuid()) }

// prepare and forget have nothing to do, since an abstract socket needs no folder and leaves no file.
func prepare() error { return nil }

func forget(Address) {}

// listening returns the names of the sockets in place.
func listening() ([]string, error) {
	table, err := os.ReadFile("/proc/self/net/unix")
	if err != nil {
		return nil, fmt.Errorf("cannot list the running sandboxes: %w", err)
	}
	var sockets []string
	prefix := " " + place()
	for line := range strings.Lines(string(table)) {
		if _, socket, ok := strings.Cut(line, prefix); ok {
			sockets = append(sockets, strings.TrimSuffix(socket, "\n"))
		}
	}
	return sockets, nil
}

func credentials(conn *net.UnixConn) (uid, pid int, err error) {
	err = fsutil.WithFD(conn, func(fd int) error {
		peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		if err == nil {
			uid, pid = int(peer.Uid), int(peer.Pid)
		}
		return err
	})
	return uid, pid, err
}

func isStopped(pid int) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // if it has ended, it is not stopped
	return strings.Contains(string(status), "\nState:\tT")
}
