package endpoint

import (
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// The two addresses of localhost.
var (
	Loopback4 = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	Loopback6 = netip.IPv6Loopback()
)

// metadataAddresses are the clouds' credential services outside 169.254.0.0/16.
var metadataAddresses = []string{
	"100.100.100.200", // Alibaba
	"168.63.129.16",   // Azure
	"192.0.0.192",     // Oracle
	"fd00:ec2::254",   // AWS
	"fd00:ec2::23",    // AWS, pod identity
	"fd20:ce::254",    // Google
}

// Embedded returns the IPv4 address that a NAT64 or 6to4 address leads to, or
// else addr itself.
func Embedded(addr netip.Addr) netip.Addr {
	b := addr.As16()
	switch {
	case addr.Is4():
	case [12]byte(b[:12]) == [12]byte{0, 0x64, 0xff, 0x9b}:
		return netip.AddrFrom4([4]byte(b[12:]))
	case b[0] == 0x20 && b[1] == 0x02:
		return netip.AddrFrom4([4]byte(b[2:6]))
	}
	return addr
}

// Sensitive describes an address that a name may lead to only by an explicit rule,
// since whoever controls the name's DNS picks the address. It returns "" for others.
func Sensitive(addr netip.Addr, isOwn func(netip.Addr) bool) string {
	inner := Embedded(addr)
	switch {
	case inner.IsLoopback(), inner.IsUnspecified(), inner.Is4() && inner.As4()[0] == 0:
		return "a loopback address"
	case inner.IsLinkLocalUnicast():
		return "a link-local address"
	case slices.Contains(metadataAddresses, inner.String()):
		return "a cloud metadata address"
	case !inner.IsGlobalUnicast():
		return "not a unicast address"
	case isOwn(inner) || isOwn(addr):
		return "one of this machine's own addresses"
	}
	return ""
}

// IsPublic is false for private and carrier-grade NAT addresses too.
func IsPublic(addr netip.Addr) bool {
	addr = Embedded(addr)
	b := addr.As16()
	carrierNAT := addr.Is4() && b[12] == 100 && b[13]&0xc0 == 64
	siteLocal := addr.Is6() && b[0] == 0xfe && b[1]&0xc0 == 0xc0
	localNAT64 := addr.Is6() && [6]byte(b[:6]) == [6]byte{0, 0x64, 0xff, 0x9b, 0, 1}
	return addr.IsGlobalUnicast() && !addr.IsPrivate() && !carrierNAT && !siteLocal && !localNAT64
}

// OwnAddresses are those of this machine's interfaces. Listing them costs more
// than a connection, so the list is kept for a second.
type OwnAddresses struct {
	mutex  sync.Mutex
	listed time.Time
	list   []netip.Addr
}

// Contains reports whether addr is one of them.
func (o *OwnAddresses) Contains(addr netip.Addr) bool {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if time.Since(o.listed) > time.Second {
		networks, err := net.InterfaceAddrs()
		if err != nil {
			return true // fail closed
		}
		o.listed = time.Now()
		o.list = o.list[:0]
		for _, network := range networks {
			if prefix, err := netip.ParsePrefix(network.String()); err == nil {
				o.list = append(o.list, prefix.Addr())
			}
		}
	}
	return slices.Contains(o.list, addr)
}
