// Package addressbook gives each name that DNS inside answers an address of its
// own. When a client dials that address, the gateway knows which name it means.
package addressbook

import (
	"errors"
	"io"
	"net/netip"
	"slices"
	"sync"
)

// maxNames bounds the names that have an address, and so listeners, at one time.
const maxNames = 512

// Range is reserved for benchmarks (RFC 2544), so no real host is in it. Its first address is the sandbox's own.
var Range = netip.PrefixFrom(netip.AddrFrom4([4]byte{198, 18, 0, 1}), 15)

// ErrNoRoom is the error of a Book.Listen that can succeed once other listeners are closed.
var ErrNoRoom = errors.New("too many listeners")

// Book is one sandbox's names. The zero value is empty and ready.
type Book struct {
	// Listen catches connections to one address and port. It is nil where every connect(2) is trapped.
	Listen func(netip.AddrPort) (io.Closer, error)

	mutex sync.Mutex
	// entries are in the order of their last use, the oldest first.
	entries []entry
	// last is the address that was given out last.
	last netip.Addr
}

type entry struct {
	name      string
	addr      netip.Addr
	listeners map[uint16]io.Closer
}

// NameOf returns the name that has an address.
func (b *Book) NameOf(addr netip.Addr) (string, bool) {
	if !Range.Contains(addr) {
		return "", false
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	found, ok := b.use(func(e entry) bool { return e.addr == addr })
	return found.name, ok
}

// AddressOf returns a name's address, and listens on its ports. It listens only now,
// and only on that address, so that the ports stay free for servers inside.
func (b *Book) AddressOf(name string, ports []uint16) (netip.Addr, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	found, ok := b.use(func(e entry) bool { return e.name == name })
	if !ok {
		found = b.add(name)
	}
	return found.addr, b.listenOn(found, ports)
}

// ListenOnMore opens further ports for names that were looked up before the rules changed.
func (b *Book) ListenOnMore(portsOf func(name string) []uint16) error {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	// The newest go first, since each may take the room of the oldest.
	for done := 0; done < len(b.entries); done++ {
		e := b.entries[len(b.entries)-1-done]
		err := b.listenOn(e, portsOf(e.name))
		if errors.Is(err, ErrNoRoom) {
			b.forgetOldest()
		} else if err != nil {
			return err
		}
	}
	return nil
}

// Clear forgets every name, and closes its listeners.
func (b *Book) Clear() {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	for len(b.entries) > 0 {
		b.forgetOldest()
	}
}

func (b *Book) forgetOldest() {
	for _, listener := range b.entries[0].listeners {
		listener.Close()
	}
	b.entries = slices.Delete(b.entries, 0, 1)
}

// use finds an entry, and marks it as the most recently used.
func (b *Book) use(matches func(entry) bool) (entry, bool) {
	i := slices.IndexFunc(b.entries, matches)
	if i < 0 {
		return entry{}, false
	}
	found := b.entries[i]
	b.entries = append(slices.Delete(b.entries, i, i+1), found)
	return found, true
}

// add forgets the least recently used name if the book is full.
func (b *Book) add(name string) entry {
	if len(b.entries) == maxNames {
		b.forgetOldest()
	}
	added := entry{name: name, addr: b.unusedAddress(), listeners: map[uint16]io.Closer{}}
	b.entries = append(b.entries, added)
	return added
}

func (b *Book) listenOn(e entry, ports []uint16) error {
	for _, port := range ports {
		if b.Listen == nil || e.listeners[port] != nil {
			continue
		}
		at := netip.AddrPortFrom(e.addr, port)
		listener, err := b.Listen(at)
		for errors.Is(err, ErrNoRoom) && b.entries[0].addr != e.addr {
			b.forgetOldest()
			listener, err = b.Listen(at)
		}
		if err != nil {
			return err
		}
		e.listeners[port] = listener
	}
	return nil
}

// unusedAddress goes round the whole range before it repeats, so that a client
// with a stale answer fails and does not reach some other host.
func (b *Book) unusedAddress() netip.Addr {
	for {
		b.last = b.last.Next()
		if !Range.Contains(b.last.Next()) {
			b.last = Range.Addr().Next()
		}
		if !slices.ContainsFunc(b.entries, func(e entry) bool { return e.addr == b.last }) {
			return b.last
		}
	}
}
