package notify

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Sockaddr is a copy of a struct sockaddr from the caller's memory. It is at least two bytes long.
type Sockaddr []byte

// Family returns the address family.
func (a Sockaddr) Family() uint16 { return binary.NativeEndian.Uint16(a) }

// IP decodes a struct sockaddr_in or sockaddr_in6. An IPv4 address comes back as such, even if it was mapped.
func (a Sockaddr) IP() (netip.AddrPort, error) {
	const withoutScope = unix.SizeofSockaddrInet6 - 4
	var addr netip.Addr
	switch {
	case a.Family() == unix.AF_INET && len(a) >= unix.SizeofSockaddrInet4:
		addr = netip.AddrFrom4([4]byte(a[4:]))
	case a.Family() == unix.AF_INET6 && len(a) >= withoutScope:
		addr = netip.AddrFrom16([16]byte(a[8:])).Unmap()
	case a.Family() == unix.AF_INET || a.Family() == unix.AF_INET6:
		return netip.AddrPort{}, unix.EINVAL
	default:
		return netip.AddrPort{}, unix.EAFNOSUPPORT
	}
	return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(a[2:])), nil
}

// Sockaddr copies the address in one argument, whose size is in the next.
func (c *Call) Sockaddr(arg int) (Sockaddr, error) {
	size := c.Int(arg + 1)
	if size < 2 || size > MaxSockaddr {
		return nil, unix.EINVAL
	}
	return c.Bytes(arg, size)
}

// MaxSockaddr is the size of a struct sockaddr_storage.
const MaxSockaddr = 128

// IsLocal reports whether an address leads to the loopback interface.
func IsLocal(at netip.AddrPort) bool { return at.Addr().IsLoopback() || at.Addr().IsUnspecified() }

// TCPListener is a listening socket in the kernel's table.
type TCPListener struct {
	// Addr is, for an IPv6 socket, the IPv4 address that it could also serve.
	Addr  [4]byte
	Inode uint64
}

// TCPListeners returns the listeners on a port in the network namespace of
// a process, which is named as in /proc: by its id, or "self".
func TCPListeners(process string, port uint16) ([]TCPListener, error) {
	var all []TCPListener
	for _, table := range []string{"tcp", "tcp6"} {
		listeners, err := readListeners("/proc/"+process+"/net/"+table, port)
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return nil, err
		}
		all = append(all, listeners...)
	}
	return all, nil
}

func readListeners(table string, port uint16) ([]TCPListener, error) {
	const localColumn, stateColumn, inodeColumn = 1, 3, 9
	const listening = "0A"
	file, err := os.Open(table)
	if err != nil {
		return nil, err
	}
	defer file.Close()

	var listeners []TCPListener
	portSuffix := fmt.Sprintf(":%04X", port)
	lines := bufio.NewScanner(file)
	lines.Scan() // the heading
	for lines.Scan() {
		fields := strings.Fields(lines.Text())
		if len(fields) <= inodeColumn || fields[stateColumn] != listening {
			break // the kernel lists the listeners first
		}
		digits, onPort := strings.CutSuffix(fields[localColumn], portSuffix)
		if !onPort {
			continue
		}
		var listener TCPListener
		lastWord, _ := strconv.ParseUint(digits[len(digits)-8:], 16, 32)
		binary.NativeEndian.PutUint32(listener.Addr[:], uint32(lastWord))
		listener.Inode, _ = strconv.ParseUint(fields[inodeColumn], 10, 64)
		listeners = append(listeners, listener)
	}
	return listeners, lines.Err()
}
