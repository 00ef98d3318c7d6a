package sbpl

import (
	"fmt"
	"path"
	"slices"
)

// network allows the listed loopback ports and Unix sockets. Connections are
// judged by their remote end alone: any local end would match every one of them.
func (w *writer) network(r Request, files *tree) {
	w.allow("network-outbound", loopback("remote", slices.Concat(r.ProxyPorts, r.LocalPorts))...)
	w.allow("network-bind network-inbound", loopback("local", r.ServePorts)...)

	w.allow("system-socket", "(socket-domain AF_UNIX)")
	if r.Plan.OpenSockets {
		w.visibleSockets(files)
	}
	for _, socket := range r.Plan.Sockets {
		w.allow("network-outbound", "(remote unix-socket "+w.literal(socket)+")")
	}
	// A path does not tell who made a socket, so only a folder that starts empty is opened whole.
	if r.Scratch != "" {
		w.allow("network-bind network-inbound", "(local unix-socket "+w.subpath(r.Scratch)+")")
		w.allow("network-outbound", "(remote unix-socket "+w.subpath(r.Scratch)+")")
	}
}

// visibleSockets opens the sockets wherever files can be read. Seatbelt judges the two apart.
func (w *writer) visibleSockets(t *tree) {
	w.allow("network-bind network-inbound", "(local unix-socket "+w.subpath("/")+")")
	for _, p := range t.boundaries() {
		outside := t.accessAt(path.Dir(p)) >= readable
		inside := t.accessAt(p) >= readable
		switch {
		case inside && !outside:
			w.allow("network-outbound", "(remote unix-socket "+w.subpath(p)+")")
		case outside && !inside:
			w.deny("network-outbound", "(remote unix-socket "+w.subpath(p)+")")
		}
	}
}

// loopback matches TCP alone, as the UDP port of the same number may be anyone's.
func loopback(end string, ports []uint16) []filter {
	return each(slices.Compact(slices.Sorted(slices.Values(ports))), func(port uint16) filter {
		return filter(fmt.Sprintf(`(%s tcp "localhost:%d")`, end, port))
	})
}
