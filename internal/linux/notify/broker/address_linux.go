package broker

import (
	"bytes"
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/notify"
)

func localhost() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }

// loopbackLike returns the usual loopback address of an address's family.
func loopbackLike(addr netip.Addr) netip.Addr {
	if addr.Is4() {
		return localhost()
	}
	return netip.IPv6Loopback()
}

// anyAddress returns the wildcard of a family, with port 0.
func anyAddress(family int) netip.AddrPort {
	if family == unix.AF_INET {
		return netip.AddrPortFrom(netip.IPv4Unspecified(), 0)
	}
	return netip.AddrPortFrom(netip.IPv6Unspecified(), 0)
}

// destinationOf replaces a wildcard by loopback, as the kernel does.
func destinationOf(to netip.AddrPort) netip.AddrPort {
	if to.Addr().IsUnspecified() {
		return netip.AddrPortFrom(loopbackLike(to.Addr()), to.Port())
	}
	return to
}

// ipOf decodes an address that must be of a socket's own family.
func ipOf(family int, address notify.Sockaddr) (netip.AddrPort, error) {
	if int(address.Family()) != family {
		return netip.AddrPort{}, unix.EAFNOSUPPORT
	}
	return address.IP()
}

// sockaddrOf spells an address for a socket of a family.
func sockaddrOf(family int, at netip.AddrPort) unix.Sockaddr {
	if family == unix.AF_INET {
		return &unix.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}
	}
	return &unix.SockaddrInet6{Addr: at.Addr().As16(), Port: int(at.Port())}
}

// localAddress returns where a TCP socket really is. The port is 0 if it is not bound.
func localAddress(fd int) netip.AddrPort {
	name, _ := unix.Getsockname(fd)
	switch name := name.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(name.Addr), uint16(name.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(name.Addr).Unmap(), uint16(name.Port))
	}
	return netip.AddrPort{}
}

// encodeIP returns the struct sockaddr that a socket of a family reports for an address.
func encodeIP(family int, at netip.AddrPort) notify.Sockaddr {
	encoded := binary.NativeEndian.AppendUint16(nil, uint16(family))
	encoded = binary.BigEndian.AppendUint16(encoded, at.Port())
	if family == unix.AF_INET {
		var padding [8]byte
		return bytes.Join([][]byte{encoded, at.Addr().AsSlice(), padding[:]}, nil)
	}
	var flow, scope [4]byte
	addr := at.Addr().As16()
	return bytes.Join([][]byte{encoded, flow[:], addr[:], scope[:]}, nil)
}

// encodeUnix returns the struct sockaddr_un for a path, an abstract name, or no name.
func encodeUnix(name string) notify.Sockaddr {
	encoded := append(binary.NativeEndian.AppendUint16(nil, unix.AF_UNIX), name...)
	if name != "" && !isAbstract(name) {
		encoded = append(encoded, 0)
	}
	return encoded
}

// unixName returns a path, an abstract name that starts with NUL, or "".
func unixName(address notify.Sockaddr) (string, error) {
	if address.Family() != unix.AF_UNIX || len(address) > unix.SizeofSockaddrUnix {
		return "", unix.EINVAL
	}
	name := address[2:]
	if !isAbstract(string(name)) {
		name, _, _ = bytes.Cut(name, []byte{0})
	}
	return string(name), nil
}

func isAbstract(name string) bool { return name != "" && name[0] == 0 }
