package filter

import (
	"net"
	"net/netip"
	"time"

	"github.com/carrel-sandbox/carrel/filter/internal/endpoint"
	"github.com/carrel-sandbox/carrel/filter/internal/stream"
)

// This file serves clients that ignore the proxy and connect straight to an address.

func (g *Gateway) dialledTarget(dialled netip.AddrPort) endpoint.Target {
	t := endpoint.At(dialled.Addr()).WithPort(dialled.Port())
	// The host's service may listen on either loopback address.
	if t.IsLocalhost() {
		t.Host = endpoint.Named(endpoint.Localhost)
	}
	return g.restoreName(t)
}

func (g *Gateway) connectDirect(client *stream.Stream, t endpoint.Target) {
	server, way, err := g.open(t, forTunnel)
	if err != nil {
		client.Abort()
		return
	}
	defer server.Close()
	g.tunnel(client, server, way.target)
}

// Entry is for a sandbox with no network namespace, whose every connect(2) is trapped. It returns
// what takes over a connection to an address, or nil if the gateway has nothing there.
func (g *Gateway) Entry(to netip.AddrPort) func(*net.TCPConn) {
	handle := g.handlerFor(to)
	if handle == nil {
		return nil
	}
	return func(client *net.TCPConn) { g.startClient(client, handle) }
}

func (g *Gateway) handlerFor(to netip.AddrPort) handler {
	isLoopback := endpoint.At(to.Addr()).Addr.IsLoopback()
	switch {
	case isLoopback && to.Port() == HTTPPort:
		return g.serveProxy
	case isLoopback && to.Port() == SOCKSPort:
		return g.serveSOCKS
	case isLoopback && to.Port() == dnsPort:
		return g.serveDNSStream
	}
	t := g.dialledTarget(to)
	d := g.rules().decideByName(Connect, t)
	if d.mayProceed() {
		return func(client *stream.Stream) { g.connectDirect(client, t) }
	}
	// Loopback is the sandbox's own, so a port that no one listens on is no denial.
	if !isLoopback {
		g.record(d)
	}
	return nil
}

// ServeDNS takes over a socket that keeps message boundaries, and answers each
// message as a DNS query. It calls done once the socket is closed.
func (g *Gateway) ServeDNS(socket *net.UnixConn, done func()) {
	started := g.startClient(socket, func(*stream.Stream) {
		defer done()
		packet := make([]byte, maxDNSPacket)
		for {
			n, err := socket.Read(packet)
			if err != nil {
				return
			}
			reply := g.AnswerDNS(packet[:n])
			if reply != nil {
				_ = socket.SetWriteDeadline(time.Now().Add(handshakeTimeout))
				_, _ = socket.Write(reply) // if it is lost, the client asks again
			}
		}
	})
	if !started {
		done()
	}
}
