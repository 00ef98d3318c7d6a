package broker

import (
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxHandshakes bounds the connections that wait for a server to take them.
	maxHandshakes = 1024
	// handshakeCheck is how often the server of each is looked for.
	handshakeCheck = 50 * time.Millisecond
)

// handshakes are the TCP connections that their server has not taken yet. The kernel keeps trying for
// minutes, by which time the port may be the host's. So each is ended once the sandbox's server has gone.
type handshakes struct {
	ports *ownPorts

	mutex sync.Mutex
	// pending is keyed by a descriptor of the socket, which it owns.
	pending    map[int]*handshake
	isWatching bool
}

type handshake struct {
	route
	// begun is set once connect has returned. Until then, a socket that is not connecting may be about to.
	begun bool
}

// route is the address that the command asked for, and where its server really is.
type route struct{ asked, actual netip.AddrPort }

// connect connects s to a server of the sandbox's.
func (h *handshakes) connect(s *socket, to route) error {
	fd, err := h.add(s, to)
	if err != nil {
		return err
	}
	err = connectIP(s, to.actual)
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.pending[fd].begun = true
	h.dropIfOver(fd)
	return err
}

func (h *handshakes) add(s *socket, to route) (fd int, err error) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if len(h.pending) >= maxHandshakes {
		return -1, unix.ENOBUFS
	}
	fd, err = unix.FcntlInt(uintptr(s.fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	h.pending[fd] = &handshake{route: to}
	if !h.isWatching {
		h.isWatching = true
		time.AfterFunc(handshakeCheck, h.check)
	}
	return fd, nil
}

func (h *handshakes) check() {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	servers := map[netip.AddrPort]netip.AddrPort{}
	for fd, each := range h.pending {
		if _, isKnown := servers[each.asked]; !isKnown {
			servers[each.asked], _ = h.ports.find(each.asked) // the zero address, if there is none
		}
		if servers[each.asked] != each.actual {
			abortHandshake(fd)
		}
		h.dropIfOver(fd)
	}
	h.isWatching = len(h.pending) > 0
	if h.isWatching {
		time.AfterFunc(handshakeCheck, h.check)
	}
}

func (h *handshakes) dropIfOver(fd int) {
	if h.pending[fd].begun && !isConnecting(fd) {
		unix.Close(fd)
		delete(h.pending, fd)
	}
}

func isConnecting(fd int) bool {
	info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	return err == nil && info.State == unix.BPF_TCP_SYN_SENT
}

// abortHandshake fails the command's connect with ECONNRESET, unless it is through.
func abortHandshake(fd int) {
	if isConnecting(fd) {
		_ = unix.Shutdown(fd, unix.SHUT_RDWR) // it fails if the kernel has just given up
	}
}
