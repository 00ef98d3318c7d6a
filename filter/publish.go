package filter

import (
	"context"
	"net"
	"net/netip"

	"github.com/carrel-sandbox/carrel/filter/internal/endpoint"
	"github.com/carrel-sandbox/carrel/filter/internal/stream"
)

// Publish opens the ports on the host's loopback that lead to servers inside.
func (g *Gateway) Publish(dialInside func(context.Context, netip.AddrPort) (*net.TCPConn, error)) error {
	g.dialInside = dialInside
	return g.publish(g.rules().published)
}

func (g *Gateway) publish(ports []Published) error {
	for _, p := range ports {
		listener, err := listenOnHost(p.Host)
		if err != nil {
			return p.Source.Origin.Errorf("%w; choose another host port", err)
		}
		g.serve(listener, g.forwardInside(p.Inside))
	}
	return nil
}

// listenOnHost listens on the host's loopback. Port 0 picks a free one.
func listenOnHost(port uint16) (*net.TCPListener, error) {
	return net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(netip.AddrPortFrom(endpoint.Loopback4, port)))
}

func portOf(listener *net.TCPListener) uint16 {
	return netip.MustParseAddrPort(listener.Addr().String()).Port()
}

// forwardInside joins each visitor to a port inside.
func (g *Gateway) forwardInside(port uint16) handler {
	return func(visitor *stream.Stream) {
		dialled, err := g.reachInside(port)
		if err != nil {
			visitor.Abort()
			return
		}
		server := g.newStream(dialled)
		defer server.Close()
		stream.Relay(visitor, server, func() error { return visitor.CopyTo(server.Conn, stream.UntilEOF) })
	}
}
