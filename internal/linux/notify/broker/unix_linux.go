package broker

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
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

// abstractAddress moves an abstract name under the run's id, where no other agent's can be.
func (b *Broker) abstractAddress(name string) *unix.SockaddrUnix {
	prefix := "\x00" + b.Run + "/"
	// accept reports the real name, and the command may use that.
	moved := prefix + strings.TrimPrefix(name[1:], prefix[1:])
	if len(moved) > len(unix.RawSockaddrUnix{}.Path) {
		moved = fmt.Sprintf("%s%x", prefix, sha256.Sum256([]byte(name)))
	}
	return &unix.SockaddrUnix{Name: moved}
}

// nameToBind is unixName, but makes an abstract name up if there is none, as the kernel does.
func nameToBind(address notify.Sockaddr) (string, error) {
	name, err := unixName(address)
	if name == "" {
		name = fmt.Sprintf("\x00%05x", rand.N(1<<20))
	}
	return name, err
}

func (b *Broker) bindUnix(c *notify.Call, s *socket, to notify.Sockaddr) error {
	name, err := nameToBind(to)
	if err != nil {
		return err
	}
	if !isAbstract(name) {
		b.binding.Lock()
		defer b.binding.Unlock()
		_, err := b.bindPath(c, s.fd, to, name)
		return err
	}
	err = unix.Bind(s.fd, b.abstractAddress(name))
	if err == nil {
		s.hasName = true
		b.shown.local.put(s.inode, encodeUnix(name), maxBound)
	}
	return err
}

// bindPath makes a socket's file, and returns its identity. That is zero if the file is gone or replaced already.
// The caller holds b.binding.
func (b *Broker) bindPath(c *notify.Call, socket int, to notify.Sockaddr, path string) (boundSocket, error) {
	var began unix.Timespec
	err := unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &began)
	if err != nil {
		return boundSocket{}, err
	}
	err = b.bindConfined(c, socket, to)
	if err != nil {
		return boundSocket{}, err
	}
	file, identity, _, err := openSocket(c, path)
	if err != nil {
		return boundSocket{}, nil
	}
	unix.Close(file)
	// By now the command may have put an older socket of the host's under that name.
	if identity.made.Nano() < began.Nano() {
		return boundSocket{}, nil
	}
	b.bound.put(identity, struct{}{}, maxBound)
	return identity, nil
}

// bindConfined makes the socket's file from a child that is under the command's
// own Landlock rules, and in its working directory.
func (b *Broker) bindConfined(c *notify.Call, socket int, to notify.Sockaddr) error {
	umask := umaskOf(c)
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
	list.Add(unix.SYS_UMASK, sys.Int(umask))
	list.Add(unix.SYS_BIND, list.Pass("socket", socket), sys.Bytes(to), sys.Int(len(to)))
	return list.RunInChild()
}

func umaskOf(c *notify.Call) uint32 { return uint32(notify.StatusOf(c.Thread()).Number("Umask", 8)) }

// findSocket is openSocket for a client. It waits for a bind that is under way.
func (b *Broker) findSocket(c *notify.Call, name string) (file int, identity boundSocket, path string, err error) {
	b.binding.RLock()
	defer b.binding.RUnlock()
	return openSocket(c, name)
}

func openSocket(c *notify.Call, name string) (file int, identity boundSocket, path string, err error) {
	file, err = c.OpenPath(unix.AT_FDCWD, name, 0)
	if err != nil {
		return -1, identity, "", err
	}
	stat, path, err := describe(file)
	if err != nil {
		unix.Close(file)
	}
	return file, boundSocket{stat.Dev, stat.Ino, stat.Mtim}, path, err
}

// describe returns the metadata and the canonical path of an open file.
func describe(file int) (stat unix.Stat_t, path string, err error) {
	err = unix.Fstat(file, &stat)
	if err == nil {
		path, err = os.Readlink(notify.PathOfFD(file))
	}
	return stat, path, err
}

func (b *Broker) connectUnix(c *notify.Call, s *socket, to notify.Sockaddr) error {
	name, err := unixName(to)
	if err != nil || name == "" {
		return unix.EINVAL
	}
	if isAbstract(name) {
		err := connect(s.fd, b.abstractAddress(name))
		if err == nil {
			b.shown.peer.put(s.inode, encodeUnix(name), maxBound)
		}
		return err
	}
	file, identity, path, err := b.findSocket(c, name)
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

// datagramPair makes a SOCK_SEQPACKET pair instead. It keeps message boundaries
// too, but its ends can send only to each other.
func (b *Broker) datagramPair(c *notify.Call) error {
	flags := c.Int(1) & socketFlags
	if c.Int(1)&^flags != unix.SOCK_DGRAM {
		return unix.EINVAL
	}
	memory, err := c.OpenMemory()
	if err != nil {
		return err
	}
	defer memory.Close()
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC|flags, c.Int(2))
	if err != nil {
		return err
	}
	defer unix.Close(pair[0])
	defer unix.Close(pair[1])
	var numbers [2]int32
	for i, fd := range pair {
		inode, err := inodeOf(fd)
		if err != nil {
			return err
		}
		b.shown.pairs.put(inode, struct{}{}, maxBound)
		number, err := c.AddFD(fd, flags&unix.SOCK_CLOEXEC != 0)
		if err != nil {
			return err
		}
		numbers[i] = int32(number)
	}
	return memory.Store(c.Arg(3), numbers)
}
