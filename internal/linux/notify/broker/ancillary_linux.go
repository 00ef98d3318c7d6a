package broker

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/notify"
)

// packet is a datagram on its way.
type packet struct {
	data []byte
	// fields has the options that the sender has set for this datagram alone.
	fields map[option]int32
}

// ipHeader is what a receiver can learn of a UDP datagram's header, beside its source.
type ipHeader struct {
	to          netip.Addr
	hops, class int32
}

// readAncillary refuses what would be lost, such as descriptors.
func (m message) readAncillary(memory notify.Memory, family int) (map[option]int32, error) {
	const maxSize = 20 << 10
	if m.Ancillary.Size > maxSize {
		return nil, unix.ENOBUFS
	}
	data := make([]byte, m.Ancillary.Size)
	if err := memory.Read(m.Ancillary.Address, data); err != nil {
		return nil, err
	}
	controls, err := unix.ParseSocketControlMessage(data)
	if err != nil {
		return nil, err
	}
	fields := map[option]int32{}
	for _, control := range controls {
		o := option{int(control.Header.Level), int(control.Header.Type)}
		switch {
		case family == unix.AF_UNIX:
			return nil, unix.EOPNOTSUPP
		// These choose among addresses and interfaces, and there is only loopback.
		case o == option{unix.IPPROTO_IP, unix.IP_PKTINFO}, o == option{unix.IPPROTO_IPV6, unix.IPV6_PKTINFO}:
		case o == option{unix.IPPROTO_IP, unix.IP_TOS} && len(control.Data) == 1:
			fields[o] = int32(control.Data[0])
		case len(control.Data) != 4 || o.level != unix.IPPROTO_IP && o.level != unix.IPPROTO_IPV6:
			return nil, unix.EINVAL
		case o == option{unix.IPPROTO_IPV6, unix.IPV6_HOPLIMIT}:
			o.name = unix.IPV6_UNICAST_HOPS
			fallthrough
		default:
			fields[o] = int32(binary.NativeEndian.Uint32(control.Data))
		}
	}
	return fields, nil
}

// headerFor returns the header of a datagram that the socket sends.
func (s *datagramSocket) headerFor(p packet, to netip.Addr) ipHeader {
	valueOf := func(level, name int) int32 {
		o := option{level, name}
		for _, source := range []map[option]int32{p.fields, s.options} {
			if value, isSet := source[o]; isSet && value >= 0 {
				return value
			}
		}
		value, _ := defaultOf(o, s.family)
		return value
	}
	if to.Is4() {
		return ipHeader{to, valueOf(unix.IPPROTO_IP, unix.IP_TTL), valueOf(unix.IPPROTO_IP, unix.IP_TOS)}
	}
	return ipHeader{to, valueOf(unix.IPPROTO_IPV6, unix.IPV6_UNICAST_HOPS), valueOf(unix.IPPROTO_IPV6, unix.IPV6_TCLASS)}
}

// control is one control message.
type control struct {
	level, kind int
	data        []byte
}

// controlsFor returns the control messages that the socket has asked for.
func (s *datagramSocket) controlsFor(h ipHeader) (controls []control) {
	add := func(level, request, kind int, parts ...[]byte) {
		if s.has(level, request) {
			controls = append(controls, control{level, kind, slices.Concat(parts...)})
		}
	}
	const loopbackIndex = 1
	asIPv6 := h.to.As16()
	add(unix.IPPROTO_IPV6, unix.IPV6_RECVPKTINFO, unix.IPV6_PKTINFO, asIPv6[:], encodeInt(loopbackIndex))
	if h.to.Is4() {
		add(unix.IPPROTO_IP, unix.IP_PKTINFO, unix.IP_PKTINFO, encodeInt(loopbackIndex), h.to.AsSlice(), h.to.AsSlice())
		add(unix.IPPROTO_IP, unix.IP_RECVTTL, unix.IP_TTL, encodeInt(h.hops))
		add(unix.IPPROTO_IP, unix.IP_RECVTOS, unix.IP_TOS, []byte{byte(h.class)})
	} else {
		add(unix.IPPROTO_IPV6, unix.IPV6_RECVHOPLIMIT, unix.IPV6_HOPLIMIT, encodeInt(h.hops))
		add(unix.IPPROTO_IPV6, unix.IPV6_RECVTCLASS, unix.IPV6_TCLASS, encodeInt(h.class))
	}
	return controls
}

// encodeControls cuts short what does not fit, as the kernel does.
func encodeControls(controls []control, room uint64) (encoded []byte, whole bool) {
	whole = true
	for _, each := range controls {
		full := make([]byte, unix.CmsgSpace(len(each.data)))
		size := int(min(room-uint64(len(encoded)), uint64(len(full))))
		whole = whole && size >= unix.CmsgLen(len(each.data))
		if size < unix.SizeofCmsghdr {
			break
		}
		header := unix.Cmsghdr{Level: int32(each.level), Type: int32(each.kind)}
		header.SetLen(min(size, unix.CmsgLen(len(each.data))))
		copy(full, unsafe.Slice((*byte)(unsafe.Pointer(&header)), unix.SizeofCmsghdr))
		copy(full[unix.CmsgLen(0):], each.data)
		encoded = append(encoded, full[:size]...)
	}
	return encoded, whole
}
