package broker

import (
	"maps"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/notify"
)

// maxTerminals bounds those that are open at once, since the host has one pool for all.
const maxTerminals = 256

// terminals are the pseudo-terminals that the sandbox has made. Landlock keeps all
// of /dev/pts closed, since a rule for it would open the user's terminals too.
type terminals struct {
	mutex sync.Mutex
	// nodes has an O_PATH descriptor for each one's file in /dev/pts, by number. Such a file
	// dies with its master, so it never leads to a later terminal that has the same number.
	nodes  map[int]int
	closed bool
}

// open serves the opening of /dev/ptmx, and of one of the sandbox's terminals.
func (t *terminals) open(c *notify.Call, path string, flags int) error {
	if flags&(unix.O_PATH|unix.O_DIRECTORY|unix.O_EXCL) != 0 {
		return notify.ErrContinue
	}
	if path == "/dev/ptmx" || path == "/dev/pts/ptmx" {
		return t.openMaster(c, flags)
	}
	// /dev/stderr and its like lead to terminals too.
	if !strings.HasPrefix(path, "/dev/") && !strings.HasPrefix(path, "/proc/self/fd/") {
		return notify.ErrContinue
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if len(t.nodes) == 0 {
		return notify.ErrContinue
	}
	file, err := c.OpenPath(unix.AT_FDCWD, path, 0)
	if err != nil {
		return notify.ErrContinue
	}
	defer unix.Close(file)
	wanted, isThere := identityOf(file)
	for _, node := range t.nodes {
		if own, isAlive := identityOf(node); isThere && isAlive && own == wanted {
			return reopen(c, node, flags)
		}
	}
	return notify.ErrContinue
}

// identityOf returns a file's device and inode, and whether it still has a name.
func identityOf(file int) (identity [2]uint64, isLinked bool) {
	var stat unix.Stat_t
	err := unix.Fstat(file, &stat)
	return [2]uint64{stat.Dev, stat.Ino}, err == nil && stat.Nlink > 0
}

// terminalFlags never let a terminal become the supervisor's own.
func terminalFlags(flags int) int {
	return flags&(unix.O_ACCMODE|unix.O_NONBLOCK|unix.O_APPEND) | unix.O_NOCTTY | unix.O_CLOEXEC
}

func reopen(c *notify.Call, node, flags int) error {
	fd, err := unix.Open(notify.PathOfFD(node), terminalFlags(flags), 0)
	if err != nil {
		return err
	}
	return c.MoveFD(fd, flags&unix.O_CLOEXEC != 0)
}

func (t *terminals) openMaster(c *notify.Call, flags int) error {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	maps.DeleteFunc(t.nodes, func(_, node int) bool {
		_, isAlive := identityOf(node)
		if !isAlive {
			unix.Close(node)
		}
		return !isAlive
	})
	if t.closed || len(t.nodes) >= maxTerminals {
		return unix.ENOSPC
	}
	master, err := unix.Open("/dev/ptmx", terminalFlags(flags), 0)
	if err != nil {
		return err
	}
	if err := t.remember(master); err != nil {
		unix.Close(master)
		return err
	}
	return c.MoveFD(master, flags&unix.O_CLOEXEC != 0)
}

// remember adds a new master's file in /dev/pts to nodes.
func (t *terminals) remember(master int) error {
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if err != nil {
		return err
	}
	node, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, unix.O_PATH|unix.O_CLOEXEC)
	if errno != 0 {
		return errno
	}
	if t.nodes == nil {
		t.nodes = map[int]int{}
	}
	if former, isKnown := t.nodes[int(number)]; isKnown {
		unix.Close(former) // it has died just now
	}
	t.nodes[int(number)] = int(node)
	return nil
}

// openPeer serves the ioctl TIOCGPTPEER.
func (t *terminals) openPeer(c *notify.Call) error {
	_, rest, _ := strings.Cut(infoAbout(c.ProcPath("fdinfo/"+strconv.Itoa(c.Int(0)))), "tty-index:\t")
	number, err := strconv.Atoi(strings.TrimSpace(rest))
	t.mutex.Lock()
	defer t.mutex.Unlock()
	node, isOwn := t.nodes[number]
	if err != nil || !isOwn {
		return notify.ErrContinue
	}
	return reopen(c, node, c.Int(2))
}

func (t *terminals) close() {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.closed = true
	for _, node := range t.nodes {
		unix.Close(node)
	}
	t.nodes = nil
}
