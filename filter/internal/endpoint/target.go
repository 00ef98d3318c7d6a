// Package endpoint parses host names, addresses and ports into one spelling, and classifies addresses.
package endpoint

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

const (
	// MaxNameLength is that of DNS.
	MaxNameLength = 253
	// Localhost stands for both loopback addresses, and is never looked up.
	Localhost = "localhost"
	// AgentDomain ends the name by which one agent reaches another.
	AgentDomain = ".carrel"

	maxLabelLength = 63
)

// Host is a canonical name or an address, never both. Only this spelling is
// matched, resolved and dialled, so no later parser can read it another way.
type Host struct {
	Name string
	Addr netip.Addr
}

// Named returns the host with a name that is canonical already.
func Named(name string) Host { return Host{Name: name} }

// At returns the host that a connection to addr reaches. For 0.0.0.0 and :: that is loopback.
func At(addr netip.Addr) Host {
	addr = addr.Unmap().WithZone("")
	switch addr {
	case netip.IPv4Unspecified():
		addr = Loopback4
	case netip.IPv6Unspecified():
		addr = Loopback6
	}
	return Host{Addr: addr}
}

// IsName is false for an address.
func (h Host) IsName() bool { return h.Name != "" }

// IsRemoteName reports whether h is a name other than localhost. A rule for such a
// name allows that one site, where a rule for an address allows all that it serves.
func (h Host) IsRemoteName() bool { return h.IsName() && h.Name != Localhost }

// IsLocalhost is true of localhost, 127.0.0.1 and ::1.
func (h Host) IsLocalhost() bool {
	return h.Name == Localhost || h.Addr == Loopback4 || h.Addr == Loopback6
}

// IsAgent reports whether h stands for another agent.
func (h Host) IsAgent() bool { return strings.HasSuffix(h.Name, AgentDomain) }

// WithPort returns the target at a port of h.
func (h Host) WithPort(port uint16) Target { return Target{h, port} }

func (h Host) String() string {
	if h.IsName() {
		return h.Name
	}
	return h.Addr.String()
}

// Target is where a connection is asked to go.
type Target struct {
	Host
	Port uint16
}

func (t Target) String() string { return net.JoinHostPort(t.Host.String(), strconv.Itoa(int(t.Port))) }

// IsSpelled reports whether text, which is HOST or HOST:PORT, means t.
func (t Target) IsSpelled(text string) bool {
	other, err := ParseTarget(text, t.Port)
	return err == nil && other.Port == t.Port && (other.Host == t.Host || other.IsLocalhost() && t.IsLocalhost())
}

// ParseTarget reads HOST:PORT, or HOST alone if defaultPort is not 0.
func ParseTarget(text string, defaultPort uint16) (Target, error) {
	name, port, err := SplitPort(text)
	if err != nil {
		return Target{}, err
	}
	if port == 0 {
		port = defaultPort
	}
	if port == 0 {
		return Target{}, errors.New("the port is missing")
	}
	h, err := ParseHost(name)
	return Target{h, port}, err
}

// ParseHost reads a name or an address.
func ParseHost(text string) (Host, error) {
	if addr, err := netip.ParseAddr(text); err == nil && addr.Zone() == "" {
		return At(addr), nil
	}
	name, err := CanonicalName(text)
	return Named(name), err
}

// CanonicalName is FoldName, and refuses what is not a host name.
func CanonicalName(text string) (string, error) {
	name, err := FoldName(text)
	if err != nil {
		return "", err
	}
	labels := strings.Split(name, ".")
	for _, label := range labels {
		if label == "" || len(label) > maxLabelLength || strings.ContainsFunc(label, isNotNameChar) {
			return "", errors.New("a name is labels of letters, digits and dashes, with a dot between them")
		}
	}
	// Some resolvers read 2130706433, 127.1 and 0x7f.1 as addresses.
	if isNumber(labels[len(labels)-1]) {
		return "", errors.New("an IPv4 address is four numbers up to 255, without leading zeros")
	}
	return name, nil
}

func isNumber(label string) bool {
	if digits, isHex := strings.CutPrefix(label, "0x"); isHex {
		return strings.Trim(digits, "0123456789abcdef") == ""
	}
	return strings.Trim(label, "0123456789") == ""
}

// FoldName brings a name to lower-case ASCII, without its final dot.
func FoldName(text string) (string, error) {
	if len(text) > utf8.UTFMax*MaxNameLength {
		return "", errors.New("the name is too long")
	}
	if strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf }) {
		ascii, err := idna.New(idna.MapForLookup(), idna.StrictDomainName(false)).ToASCII(text)
		if err != nil {
			return "", errors.New("it holds a character that no host name may")
		}
		text = ascii
	}
	name := strings.TrimSuffix(strings.ToLower(text), ".")
	if len(name) > MaxNameLength {
		return "", errors.New("the name is too long")
	}
	return name, nil
}

func isNotNameChar(r rune) bool {
	return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-' && r != '_'
}

// SplitPort cuts off an optional port, which is 0 if there is none. An IPv6 address needs brackets to have one.
func SplitPort(text string) (host string, port uint16, err error) {
	var digits string
	switch {
	case strings.HasPrefix(text, "["):
		inner, rest, closed := strings.Cut(text[1:], "]")
		if !closed || !strings.Contains(inner, ":") || rest != "" && rest[0] != ':' {
			return "", 0, errors.New("brackets are for IPv6 addresses, as in [2001:db8::1]:443")
		}
		if rest == "" {
			return inner, 0, nil
		}
		host = inner
		digits = rest[1:]
	case strings.Count(text, ":") == 1:
		host, digits, _ = strings.Cut(text, ":")
	default:
		return text, 0, nil
	}
	port, err = ParsePort(digits)
	return host, port, err
}

// ParsePort reads a number from 1 to 65535.
func ParsePort(digits string) (uint16, error) {
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("the port %q is not a number from 1 to 65535", digits)
	}
	return uint16(port), nil
}

// WebPort returns the default port of "http" or "https", and 0 for any other scheme.
func WebPort(scheme string) uint16 {
	switch scheme {
	case "http":
		return 80
	case "https":
		return 443
	}
	return 0
}
