package addressbook

import (
	"fmt"
	"io"
	"net/netip"
	"testing"
)

func TestTheAddressBookIsBounded(t *testing.T) {
	usualPorts := []uint16{22, 80, 443}
	open := map[netip.AddrPort]bool{}
	book := Book{Listen: func(at netip.AddrPort) (io.Closer, error) {
		open[at] = true
		return closer(func() { delete(open, at) }), nil
	}}
	busy, _ := book.AddressOf("busy", usualPorts)
	idle, _ := book.AddressOf("idle", usualPorts)
	for i := range 2 * maxNames {
		if _, err := book.AddressOf(fmt.Sprint(i), usualPorts); err != nil {
			t.Fatal(err)
		}
		if name, _ := book.NameOf(busy); name != "busy" {
			t.Fatalf("an address in use now means %q", name)
		}
	}
	if name, known := book.NameOf(idle); known || len(open) != maxNames*len(usualPorts) {
		t.Errorf("the old address means %q, and %d listeners are open", name, len(open))
	}
}

type closer func()

func (c closer) Close() error {
	c()
	return nil
}
