package filter

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/filter/internal/endpoint"
	"github.com/carrel-sandbox/carrel/filter/internal/stream"
	"github.com/carrel-sandbox/carrel/profiles"
)

// Publish opens the ports on the host's loopback that lead to servers inside.
func (g *Gateway) Publish(dialInside func(context.Context, netip.AddrPort) (*net.TCPConn, error)) error {
	g.dialInside = dialInside
	return g.publish(g.rules().published)
}

func (g *Gateway) publish(ports []Published) error {
	for i, p := range ports {
		if slices.ContainsFunc(ports[:i], p.hasSamePorts) {
			continue // as when a grant is saved that another profile has already
		}
		listener, err := listenOnHost(p.Host)
		if err != nil {
			return p.Source.Origin.Errorf("%w; choose another host port", err)
		}
		g.serve(listener, g.forwardInside(p.Inside))
	}
	return nil
}

// PublishMore opens one more port, written as in network.publish, and returns it with both of its numbers. Host
// port 0 picks a free one. adopt runs before anyone is served, and if it fails the port is closed again.
func (g *Gateway) PublishMore(source profiles.Publication, adopt func(Published) error) (Published, error) {
	inside, picks := strings.CutPrefix(source.Value, "0:")
	if picks {
		source.Value = inside + ":" + inside // any valid host port will do for the parser
	}
	p, err := parsePublication(source)
	if err != nil {
		return p, err
	}
	if g.password != "" && !slices.Contains(g.rules().Loopback().Served, p.Inside) {
		return p, errors.New("this backend fixes the ports to serve on at the start; " +
			"change the profile and start again")
	}
	if picks {
		p.Host = 0
	} else if slices.ContainsFunc(g.rules().published, p.hasSamePorts) {
		return p, nil
	}
	listener, err := listenOnHost(p.Host)
	if err != nil {
		return p, source.Origin.Errorf("%w; choose another host port, or 0 for a free one", err)
	}
	p.Host = portOf(listener)
	p.Source.Value = fmt.Sprintf("%d:%d", p.Host, p.Inside)
	if err := adopt(p); err != nil {
		listener.Close()
		return p, err
	}
	g.serve(listener, g.forwardInside(p.Inside))
	return p, nil
}

func (p Published) hasSamePorts(other Published) bool {
	return p.Host == other.Host && p.Inside == other.Inside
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
