package notify

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

var localhost = [4]byte{127, 0, 0, 1}

func (a address) inet() (netip.AddrPort, error) {
	if len(a) < unix.SizeofSockaddrInet4 || a.family() != unix.AF_INET {
		return netip.AddrPort{}, unix.EAFNOSUPPORT
	}
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte(a[4:8])), binary.BigEndian.Uint16(a[2:])), nil
}

func isLocal(at netip.AddrPort) bool { return at.Addr().IsLoopback() || at.Addr().IsUnspecified() }

// ownPorts gives the sandbox a loopback of its own, within the shared one.
type ownPorts struct {
	// private is where named ports are bound, so that every agent can have its
	// port 3000, and none can pose as a service of the host's on 127.0.0.1.
	private [4]byte
	// inodes are those of the sockets that the sandbox has bound.
	inodes *recent[uint64, struct{}]
}

func newOwnPorts() ownPorts {
	return ownPorts{[4]byte{127, byte(1 + rand.N(254)), byte(rand.N(256)), byte(1 + rand.N(254))}, &recent[uint64, struct{}]{}}
}

// maxBound bounds the servers that are remembered as the sandbox's own.
const maxBound = 1 << 14

func (o ownPorts) bind(s socket, at netip.AddrPort) error {
	if !isLocal(at) {
		return unix.EADDRNOTAVAIL
	}
	// Tests ask for any port and then expect 127.0.0.1, in certificates for instance.
	to := &unix.SockaddrInet4{Addr: localhost}
	if at.Port() != 0 {
		to = &unix.SockaddrInet4{Addr: o.private, Port: int(at.Port())}
	}
	o.inodes.put(s.inode, struct{}{}, maxBound)
	return unix.Bind(s.fd, to)
}

// find returns where the sandbox's own server on a port is. The kernel's table
// says who listens now. A port that anyone else could answer on does not count.
func (o ownPorts) find(port uint16) (*unix.SockaddrInet4, error) {
	var own *unix.SockaddrInet4
	foreign := map[[4]byte]bool{}
	err := eachListener("self", port, func(addr [4]byte, inode uint64) {
		if o.inodes.has(inode) {
			own = &unix.SockaddrInet4{Addr: addr, Port: int(port)}
		} else {
			foreign[addr] = true
		}
	})
	if err != nil || own == nil || foreign[own.Addr] || foreign[[4]byte{}] {
		return nil, unix.ECONNREFUSED
	}
	return own, nil
}

// eachListener gives an IPv6 socket as the IPv4 address that it could also serve.
func eachListener(process string, port uint16, visit func(addr [4]byte, inode uint64)) error {
	for _, table := range []string{"tcp", "tcp6"} {
		file, err := os.Open("/proc/" + process + "/net/" + table)
		if errors.Is(err, os.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		lines, suffix := bufio.NewScanner(file), fmt.Sprintf(":%04X", port)
		for lines.Scan(); lines.Scan(); {
			const local, state, inode, listening = 1, 3, 9, "0A"
			fields := strings.Fields(lines.Text())
			if len(fields) <= inode || fields[state] != listening {
				break // listeners come first
			}
			if digits, ok := strings.CutSuffix(fields[local], suffix); ok {
				word, _ := strconv.ParseUint(digits[len(digits)-8:], 16, 32)
				number, _ := strconv.ParseUint(fields[inode], 10, 64)
				visit([4]byte(binary.NativeEndian.AppendUint32(nil, uint32(word))), number)
			}
		}
		if err := errors.Join(lines.Err(), file.Close()); err != nil {
			return err
		}
	}
	return nil
}

// DialInside connects to a server of the sandbox's own.
func (b *Broker) DialInside(ctx context.Context, to netip.AddrPort) (*net.TCPConn, error) {
	own, err := b.ports.find(to.Port())
	if err != nil {
		return nil, err
	}
	return new(net.Dialer).DialTCP(ctx, "tcp", netip.AddrPort{}, netip.AddrPortFrom(netip.AddrFrom4(own.Addr), to.Port()))
}

func (b *Broker) connectTCP(s socket, to netip.AddrPort) error {
	if serve := b.Gateway.Entry(to); serve != nil {
		return b.joinToGateway(s, serve)
	} else if !isLocal(to) {
		return unix.ENETUNREACH
	}
	own, err := b.ports.find(to.Port())
	if err != nil {
		return err
	}
	return connect(s.fd, own)
}

// connect waits again after a signal to the supervisor, which is none of the command's business.
func connect(fd int, to unix.Sockaddr) error {
	for {
		if err := unix.Connect(fd, to); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// joinToGateway connects s to a listener that exists for this moment only, so
// the gateway has no port that another agent could use.
func (b *Broker) joinToGateway(s socket, serve func(*net.TCPConn)) error {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: b.ports.private[:]})
	if err != nil {
		return err
	}
	defer listener.Close()
	result := connect(s.fd, &unix.SockaddrInet4{Addr: b.ports.private, Port: int(netip.MustParseAddrPort(listener.Addr().String()).Port())})
	if result != nil && !errors.Is(result, unix.EINPROGRESS) {
		return result
	}
	name, err := unix.Getsockname(s.fd)
	client, isInet := name.(*unix.SockaddrInet4)
	if err != nil || !isInet {
		return unix.ECONNABORTED
	}
	for _ = listener.SetDeadline(time.Now().Add(5 * time.Second)); ; {
		accepted, err := listener.AcceptTCP()
		if err != nil {
			return unix.ETIMEDOUT
		}
		if accepted.RemoteAddr().String() == netip.AddrPortFrom(netip.AddrFrom4(client.Addr), uint16(client.Port)).String() {
			serve(accepted)
			return result
		}
		accepted.Close()
	}
}
