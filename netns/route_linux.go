package netns

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/gvisor"
)

// loopbackIndex is the same in every namespace.
const loopbackIndex = 1

// Up starts the loopback device and gives it one more address. On loopback,
// every address in that prefix then counts as local.
func (n *Namespace) Up(address netip.Prefix) error {
	link := unix.IfInfomsg{Index: loopbackIndex, Flags: unix.IFF_UP, Change: unix.IFF_UP}
	router := n.NewRouter()
	defer router.Close()
	err := router.request(message(unix.RTM_SETLINK, bytesOf(&link)), addressMessage(address))
	if err != nil {
		return fmt.Errorf("cannot start the loopback device inside: %w", err)
	}
	return nil
}

// Route makes every address in prefix local, so that a connection to it reaches
// a listener inside and never a wire.
func (n *Namespace) Route(prefix netip.Prefix) error {
	router := n.NewRouter()
	defer router.Close()
	return router.Route(prefix)
}

// Router adds any number of routes through one socket, which it opens at its first use.
type Router struct {
	namespace *Namespace
	fd        int
}

// NewRouter returns a Router, which the caller closes.
func (n *Namespace) NewRouter() *Router { return &Router{namespace: n, fd: -1} }

// Close closes the socket.
func (r *Router) Close() {
	if r.fd >= 0 {
		unix.Close(r.fd)
	}
}

// Route is as Namespace.Route.
func (r *Router) Route(prefix netip.Prefix) error {
	route := unix.RtMsg{
		Family: family(prefix), Dst_len: uint8(prefix.Bits()),
		Table: unix.RT_TABLE_LOCAL, Protocol: unix.RTPROT_STATIC, Scope: unix.RT_SCOPE_HOST, Type: unix.RTN_LOCAL,
	}
	request := message(unix.RTM_NEWROUTE, bytesOf(&route),
		attribute(unix.RTA_DST, prefix.Addr().AsSlice()),
		attribute(unix.RTA_OIF, binary.NativeEndian.AppendUint32(nil, loopbackIndex)))
	if gvisor.IsKernel() {
		// It has no local routes. On its loopback, all of an address's prefix is local.
		request = addressMessage(prefix)
	}
	err := r.request(request)
	if err != nil && !errors.Is(err, unix.EEXIST) {
		return fmt.Errorf("cannot route %s inside: %w", prefix, err)
	}
	return nil
}

func addressMessage(address netip.Prefix) []byte {
	header := unix.IfAddrmsg{Family: family(address), Prefixlen: uint8(address.Bits()), Index: loopbackIndex}
	return message(unix.RTM_NEWADDR, bytesOf(&header), attribute(unix.IFA_LOCAL, address.Addr().AsSlice()))
}

func family(prefix netip.Prefix) uint8 {
	if prefix.Addr().Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}

func (r *Router) request(messages ...[]byte) error {
	if r.fd < 0 {
		fd, err := r.namespace.socket(unix.AF_NETLINK, unix.SOCK_RAW)
		if err != nil {
			return err
		}
		r.fd = fd
	}
	for _, m := range messages {
		err := r.exchange(sendToKernel, m)
		if errors.Is(err, os.ErrPermission) && r.namespace.Send != nil {
			err = r.exchange(r.namespace.Send, m)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// sendToKernel names the destination, so that the kernel checks the sender's
// capabilities alone and not also those of the socket's maker.
func sendToKernel(fd int, request []byte) error {
	return unix.Sendto(fd, request, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK})
}

func (r *Router) exchange(send func(int, []byte) error, request []byte) error {
	if err := send(r.fd, request); err != nil {
		return err
	}
	// The kernel has answered by the time that the request is sent.
	var reply [256]byte
	if _, err := unix.Read(r.fd, reply[:]); err != nil {
		return err
	}
	if code := int32(binary.NativeEndian.Uint32(reply[unix.SizeofNlMsghdr:])); code != 0 {
		return unix.Errno(-code)
	}
	return nil
}

// message and attribute add no padding, as every part here is a multiple of four bytes.
func message(kind uint16, parts ...[]byte) []byte {
	body := slices.Concat(parts...)
	header := unix.NlMsghdr{
		Len:   uint32(unix.SizeofNlMsghdr + len(body)),
		Type:  kind,
		Flags: unix.NLM_F_REQUEST | unix.NLM_F_ACK,
	}
	if kind != unix.RTM_SETLINK { // gVisor refuses the flag there
		header.Flags |= unix.NLM_F_CREATE
	}
	return slices.Concat(bytesOf(&header), body)
}

func attribute(kind uint16, value []byte) []byte {
	return slices.Concat(bytesOf(&unix.RtAttr{Len: uint16(unix.SizeofRtAttr + len(value)), Type: kind}), value)
}

func bytesOf[T unix.NlMsghdr | unix.RtAttr | unix.IfInfomsg | unix.IfAddrmsg | unix.RtMsg](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}
