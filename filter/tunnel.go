package filter

import (
	"github.com/carrel-sandbox/carrel/filter/internal/endpoint"
	"github.com/carrel-sandbox/carrel/filter/internal/http1"
	"github.com/carrel-sandbox/carrel/filter/internal/sniff"
	"github.com/carrel-sandbox/carrel/filter/internal/stream"
)

// tunnel joins a client to a server. The server's bytes flow from the start, so
// one that speaks first is not delayed by the check of the client's.
func (g *Gateway) tunnel(client, server *stream.Stream, opened endpoint.Target) {
	if g.Inspection.inspects(opened) {
		g.serveInspected(client, server, opened)
		return
	}
	stream.Relay(client, server, func() error {
		if opened.IsRemoteName() || len(g.rules().deny) > 0 || g.Inspection != nil {
			if err := g.copyChecked(server.Conn, client, opened); err != nil {
				return err
			}
		}
		return client.CopyTo(server.Conn, stream.UntilEOF)
	})
}

// copyChecked passes on the client's bytes for as long as they can name a host:
// every plain HTTP request, or a TLS ClientHello. The caller copies the rest.
func (g *Gateway) copyChecked(server stream.Conn, client *stream.Stream, opened endpoint.Target) error {
	for {
		protocol, sent, err := sniff.Detect(client, server)
		switch {
		case err != nil:
			return err
		case protocol == sniff.TLS:
			return g.checkHello(client, opened)
		case protocol == sniff.HTTP2:
			check := func(host string) error { return g.checkClaims(opened, host) }
			return sniff.CopyFrames(server, client, sent, check)
		case protocol == sniff.Other:
			_, err := client.Take(sent)
			return err
		}
		r, err := readRequest(client)
		if err == nil {
			err = g.checkClaims(opened, r.Hosts()...)
		}
		if err != nil {
			return stream.Rejection{Err: err, Reply: errorReply(err)}
		}
		if _, err := server.Write(r.Raw[sent:]); err != nil {
			return err
		}
		if err := http1.CopyBody(server, client, r.Body); err != nil {
			return err
		}
	}
}

// checkHello leaves the ClientHello buffered.
func (g *Gateway) checkHello(client *stream.Stream, opened endpoint.Target) error {
	client.SetTimeout(handshakeTimeout)
	name, err := sniff.ServerName(client)
	client.ClearTimeout()
	if err != nil {
		err = g.refuse(unreadableHello(opened))
	} else if name != "" {
		err = g.checkClaims(opened, name)
	}
	if err != nil {
		return stream.Rejection{Err: err, Reply: []byte(sniff.AccessDenied)}
	}
	return nil
}

func unreadableHello(t endpoint.Target) Decision {
	return connectionTo(t).deny("its TLS ClientHello could not be read", "")
}

// checkClaims judges the hosts that a client names inside a connection, and records a refusal.
func (g *Gateway) checkClaims(opened endpoint.Target, claims ...string) error {
	for _, claim := range claims {
		claimed, err := endpoint.ParseTarget(claim, opened.Port)
		if err != nil {
			return g.refuse(invalidName(Connect, claim))
		}
		claimed.Port = opened.Port
		if claimed != opened {
			g.connections.markFronted(opened)
		}
		d, _ := g.awaitAnswer(claimed, func(rules *Rules) Decision { return rules.decideClaim(opened, claimed) })
		if !d.Allowed {
			return g.refuse(d)
		}
		if restricted := g.Inspection.restriction(claimed); restricted != nil {
			return g.refuse(denyBypass(opened, restricted))
		}
	}
	return nil
}
