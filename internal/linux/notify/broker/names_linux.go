package broker

import (
	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/notify"
)

// shownSockets has, by inode, what the command asked for where the broker did something else.
type shownSockets struct {
	local, peer recent[uint64, notify.Sockaddr]
	// pairs are the ends of the SOCK_SEQPACKET pairs that stand for datagram pairs.
	pairs recent[uint64, struct{}]
}

// getName serves getsockname and getpeername.
func (b *Broker) getName(c *notify.Call) error {
	ofPeer := c.Number() == unix.SYS_GETPEERNAME
	names := &b.shown.local
	if ofPeer {
		names = &b.shown.peer
	}
	if names.isEmpty() && b.datagrams.sockets.isEmpty() {
		return notify.ErrContinue
	}
	inode, err := socketOf(c)
	if err != nil {
		return notify.ErrContinue
	}
	name, isShown := names.get(inode)
	if s, isDatagram := b.datagrams.sockets.get(inode); isDatagram {
		name = b.datagrams.nameOf(s, ofPeer)
	} else if !isShown {
		return notify.ErrContinue
	}
	if name == nil {
		return unix.ENOTCONN
	}
	memory, err := c.OpenMemory()
	if err != nil {
		return err
	}
	defer memory.Close()
	return storeName(memory, c.Arg(1), c.Arg(2), name)
}

// storeName fills a buffer whose size is at sizeAt, and leaves the name's full size there.
func storeName(memory notify.Memory, address, sizeAt uint64, name notify.Sockaddr) error {
	var room int32
	if err := memory.Load(sizeAt, &room); err != nil {
		return err
	}
	if room < 0 {
		return unix.EINVAL
	}
	if err := memory.Write(address, name[:min(int(room), len(name))]); err != nil {
		return err
	}
	return memory.Store(sizeAt, int32(len(name)))
}
