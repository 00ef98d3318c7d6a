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

// ranges is a list that is parsed when it is first needed, and not at each start.
type ranges struct {
	texts    []string
	parse    sync.Once
	prefixes []netip.Prefix
}

func (r *ranges) contains(addr netip.Addr) bool {
	r.parse.Do(func() {
		for _, text := range r.texts {
			r.prefixes = append(r.prefixes, netip.MustParsePrefix(text))
		}
	})
	return slices.ContainsFunc(r.prefixes, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// metadata holds the clouds' credential services that are not link-local.
var metadata = ranges{texts: []string{
	"100.100.100.200/32", "fd00:100::100:200/128", // Alibaba
	"168.63.129.16/32",                         // Azure
	"192.0.0.192/32", "fd00:c1::a9fe:a9fe/128", // Oracle
	"fd00:ec2::/32",         // AWS
	"fd20:ce::254/128",      // Google
	"fd00:42::42/128",       // Scaleway
	"fd00:a9fe:a9fe::1/128", // Akamai
}}

// specialPurpose holds what IANA's special-purpose registries mark as not globally reachable, and netip does not know.
// The ranges for documentation are left out, because test networks use them in the internet's place.
var specialPurpose = ranges{texts: []string{
	"0.0.0.0/8",      // this network
	"100.64.0.0/10",  // carrier-grade NAT
	"192.0.0.0/24",   // the IETF's protocols
	"192.88.99.0/24", // 6to4 relays
	"198.18.0.0/15",  // benchmarks
	"240.0.0.0/4",    // reserved, and used inside some clouds
	"2001::/23",      // the IETF's protocols, among them Teredo
}}

// reachable holds the registries' exceptions within specialPurpose.
var reachable = ranges{texts: []string{
	"192.0.0.9/32", "192.0.0.10/32", "2001:1::1/128", "2001:1::2/128", "2001:1::3/128",
	"2001:3::/32", "2001:4:112::/48", "2001:20::/28", "2001:30::/28",
}}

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
	case metadata.contains(inner):
		return "a cloud metadata address"
	case !inner.IsGlobalUnicast():
		return "not a unicast address"
	case isOwn(inner) || isOwn(addr):
		return "one of this machine's own addresses"
	}
	return ""
}

// IsPublic is false for private and other special-purpose addresses.
func IsPublic(addr netip.Addr) bool {
	addr = Embedded(addr)
	// All of IPv6 that is routed on the internet lies in 2000::/3.
	isUnassigned := addr.Is6() && addr.As16()[0]&0xe0 != 0x20
	isSpecial := specialPurpose.contains(addr) && !reachable.contains(addr)
	return addr.IsGlobalUnicast() && !addr.IsPrivate() && !isUnassigned && !isSpecial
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
