package broker

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/notify"
)

// This file has the options of datagram sockets. Those of SOL_SOCKET that
// a Unix socket has too, such as timeouts and buffer sizes, are not trapped.

type option struct{ level, name int }

// hopLimit is the kernel's default.
const hopLimit = 64

// defaultOf returns the first value of an option that a UDP socket can set. Most make no difference on loopback.
func defaultOf(o option, family int) (int32, error) {
	if family == unix.AF_UNIX {
		return 0, unix.EOPNOTSUPP
	}
	if o.level == unix.IPPROTO_IPV6 && family != unix.AF_INET6 {
		return 0, unix.ENOPROTOOPT
	}
	switch o {
	case option{unix.SOL_SOCKET, unix.SO_REUSEPORT}, option{unix.IPPROTO_IPV6, unix.IPV6_V6ONLY},
		option{unix.IPPROTO_IP, unix.IP_TOS}, option{unix.IPPROTO_IPV6, unix.IPV6_TCLASS},
		option{unix.IPPROTO_IP, unix.IP_RECVTOS}, option{unix.IPPROTO_IPV6, unix.IPV6_RECVTCLASS},
		option{unix.IPPROTO_IP, unix.IP_PKTINFO}, option{unix.IPPROTO_IPV6, unix.IPV6_RECVPKTINFO},
		option{unix.IPPROTO_IP, unix.IP_RECVERR}, option{unix.IPPROTO_IPV6, unix.IPV6_RECVERR},
		option{unix.IPPROTO_IP, unix.IP_RECVTTL}, option{unix.IPPROTO_IPV6, unix.IPV6_RECVHOPLIMIT},
		option{unix.IPPROTO_IPV6, unix.IPV6_DONTFRAG}:
		return 0, nil
	case option{unix.IPPROTO_IP, unix.IP_MTU_DISCOVER}, option{unix.IPPROTO_IPV6, unix.IPV6_MTU_DISCOVER},
		option{unix.IPPROTO_IP, unix.IP_MULTICAST_TTL}, option{unix.IPPROTO_IPV6, unix.IPV6_MULTICAST_HOPS},
		option{unix.IPPROTO_IP, unix.IP_MULTICAST_LOOP}, option{unix.IPPROTO_IPV6, unix.IPV6_MULTICAST_LOOP},
		option{unix.IPPROTO_IP, unix.IP_MULTICAST_ALL}, option{unix.IPPROTO_IPV6, unix.IPV6_MULTICAST_ALL}:
		return 1, nil
	case option{unix.IPPROTO_IP, unix.IP_TTL}, option{unix.IPPROTO_IPV6, unix.IPV6_UNICAST_HOPS}:
		return hopLimit, nil
	// As in a network that has only loopback.
	case option{unix.IPPROTO_IP, unix.IP_ADD_MEMBERSHIP}, option{unix.IPPROTO_IPV6, unix.IPV6_ADD_MEMBERSHIP}:
		return 0, unix.ENODEV
	}
	return 0, unix.ENOPROTOOPT
}

func (s *datagramSocket) has(level, name int) bool { return s.options[option{level, name}] != 0 }

func (n *datagramNetwork) setOption(c *notify.Call, s *datagramSocket) error {
	o, size := option{c.Int(1), c.Int(2)}, c.Int(4)
	if _, err := defaultOf(o, s.family); err != nil {
		return err
	}
	// Only the options of IPv4 may be given as one byte.
	if size < 1 || size < 4 && o.level != unix.IPPROTO_IP {
		return unix.EINVAL
	}
	data, err := c.Bytes(3, min(size, 4))
	if err != nil {
		return err
	}
	value := int32(data[0])
	if size >= 4 {
		value = int32(binary.NativeEndian.Uint32(data))
	}
	n.mutex.Lock()
	defer n.mutex.Unlock()
	s.options[o] = value
	return nil
}

func (n *datagramNetwork) optionOf(s *datagramSocket, o option) (int32, error) {
	switch o {
	case option{unix.SOL_SOCKET, unix.SO_TYPE}:
		return unix.SOCK_DGRAM, nil
	case option{unix.SOL_SOCKET, unix.SO_DOMAIN}:
		return int32(s.family), nil
	case option{unix.SOL_SOCKET, unix.SO_PROTOCOL}:
		if s.family == unix.AF_UNIX {
			return 0, nil
		}
		return unix.IPPROTO_UDP, nil
	}
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if value, isSet := s.options[o]; isSet {
		return value, nil
	}
	return defaultOf(o, s.family)
}

func (b *Broker) getOption(c *notify.Call) error {
	if b.datagrams.sockets.isEmpty() && b.shown.pairs.isEmpty() {
		return notify.ErrContinue
	}
	inode, err := socketOf(c)
	if err != nil {
		return notify.ErrContinue
	}
	o := option{c.Int(1), c.Int(2)}
	value := int32(unix.SOCK_DGRAM)
	if s, isDatagram := b.datagrams.sockets.get(inode); isDatagram {
		value, err = b.datagrams.optionOf(s, o)
	} else if o != (option{unix.SOL_SOCKET, unix.SO_TYPE}) || !b.shown.pairs.has(inode) {
		return notify.ErrContinue
	}
	if err != nil {
		return err
	}
	return returnOption(c, encodeInt(value))
}

func encodeInt(value int32) []byte { return binary.NativeEndian.AppendUint32(nil, uint32(value)) }

func returnOption(c *notify.Call, value []byte) error {
	memory, err := c.OpenMemory()
	if err != nil {
		return err
	}
	defer memory.Close()
	var room uint32
	if err := memory.Load(c.Arg(4), &room); err != nil {
		return err
	}
	return storeName(memory, c.Arg(3), c.Arg(4), value[:min(int(room), len(value))])
}
