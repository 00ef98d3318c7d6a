package filter

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/carrel-sandbox/carrel/filter/internal/inspect"
)

// inspected is a client's connection to a host whose requests the gateway reads.
type inspected struct {
	*Gateway
	inspect.Session
	target target
	// spare was opened for the client, and serves the first request.
	spare atomic.Pointer[stream]
}

func (g *Gateway) newInspected(server *stream, t target) *inspected {
	c := &inspected{Gateway: g, target: t}
	c.spare.Store(server)
	secrets, exclusive := g.Inspection.secretsFor(t)
	c.Session = inspect.Session{Server: t.String(), Secrets: secrets, Exclusive: exclusive != nil, Dial: c.reach, Admit: c.admit, Refuse: refuseRequest}
	return c
}

// serveInspected takes the place of a tunnel.
func (g *Gateway) serveInspected(client, server *stream, t target) {
	c := g.newInspected(server, t)
	client.deadline(time.Now().Add(handshakeTimeout))
	speaks, _, err := sniff(client, io.Discard)
	release, mayMultiplex := g.Inspection.reserveHTTP2()
	defer release()
	if speaks == speaksTLS {
		if client, err = c.endTLS(client, mayMultiplex); err != nil {
			return
		}
		defer client.close()
	} else if c.HTTP2 = speaks == speaksHTTP2; !c.HTTP2 && speaks != speaksHTTP {
		if len(client.pending) > 0 || err != nil && g.ctx.Err() == nil {
			g.record(refuse(t, "its requests are inspected, and this is not HTTP", "give the host a port under secrets and network.requests").Decision)
		}
		client.abort()
		return
	}
	client.deadline(time.Time{})
	switch {
	case !c.HTTP2:
		release()
		c.serveHTTP1(client)
	case mayMultiplex:
		c.Serve(g.ctx, client.unread())
	default:
		g.record(Decision{Kind: Limit, Target: "inspected HTTP/2 connections", Rule: fmt.Sprintf("at most %d at once", maxMultiplexed)})
		client.abort()
	}
}

// maxMultiplexed bounds the inspected connections that speak HTTP/2. Each can
// make the gateway hold 64 requests, and as many connections to a server.
const maxMultiplexed = 32

func (in *Inspection) reserveHTTP2() (release func(), ok bool) {
	select {
	case in.multiplexed <- struct{}{}:
		return sync.OnceFunc(func() { <-in.multiplexed }), true
	default:
		return func() {}, false
	}
}

// endTLS answers the ClientHello in the server's place.
func (c *inspected) endTLS(client *stream, mayMultiplex bool) (*stream, error) {
	name, err := serverName(client)
	if err != nil {
		err = refuse(c.target, "its TLS ClientHello could not be read", "")
	} else if name != "" && !c.target.isCalled(name) {
		err = refuse(c.target, "its requests are inspected, and its ClientHello names "+clip(name), "")
	}
	if c.recordRefusal(err) {
		client.finish(accessDenied)
		return nil, err
	}
	speaksAs := c.target.host
	if name != "" {
		speaksAs, _ = parseHost(name)
	} else if speaksAs.name == localhost {
		speaksAs = host{addr: loopback4} // a client gives no name for an address
	}
	config, err := c.Inspection.authority.ServerConfig(speaksAs.String())
	if err != nil {
		return nil, err
	}
	if !mayMultiplex {
		config.NextProtos = []string{"http/1.1", "h2"}
	}
	secured := tls.Server(client.unread(), config)
	ctx, cancel := context.WithTimeout(c.ctx, handshakeTimeout)
	defer cancel()
	if err := secured.HandshakeContext(ctx); err != nil {
		c.record(refuse(c.target, "its requests are inspected, and the client broke off the TLS handshake", "have the client trust $SSL_CERT_FILE").Decision)
		return nil, err
	}
	c.HTTP2 = secured.ConnectionState().NegotiatedProtocol == "h2"
	c.TLS = &tls.Config{ServerName: speaksAs.String(), RootCAs: c.roots(), MinVersion: tls.VersionTLS12}
	return newStream(secured), nil
}

// serveHTTP1 shows net/http only what the gateway's own parser has passed.
// net/http would settle for one reading of a request that has two.
func (c *inspected) serveHTTP1(client *stream) {
	ours, theirs := net.Pipe()
	verdict, served := make(chan error, 1), make(chan struct{})
	go func() {
		defer close(served)
		c.Serve(c.ctx, checkedConn{client.conn, theirs})
		_ = client.conn.SetWriteDeadline(time.Now().Add(handshakeTimeout))
		select {
		case err := <-verdict:
			_, _ = client.conn.Write(errorReply(err))
		default:
		}
		client.closeWrite()
		// Not at once: closing with input unread would reset the connection, and might lose the last reply.
		time.AfterFunc(time.Second, func() { client.conn.Close() })
	}()
	if err := passRequests(ours, client); errors.Is(err, errMalformed) || errors.Is(err, errTooLong) {
		c.record(Decision{Kind: Request, Target: origin(c.target, c.TLS != nil), Rule: err.Error()})
		verdict <- err
	}
	ours.Close()
	_, _ = io.Copy(io.Discard, client.conn)
	<-served
}

// passRequests passes requests on until one is malformed, or is for a WebSocket.
func passRequests(to io.Writer, client *stream) error {
	for {
		if err := client.need(1); err != nil {
			return err
		}
		client.deadline(time.Now().Add(handshakeTimeout))
		r, err := readRequest(client)
		client.deadline(time.Time{})
		if err != nil {
			return err
		}
		if _, err = to.Write(bytes.TrimLeft(r.raw, "\r\n")); err == nil {
			err = copyBody(to, client, r.body)
		}
		if err != nil {
			return err
		}
		if httpguts.HeaderValuesContainsToken(r.values("Upgrade"), "websocket") {
			return client.copyTo(to, untilEOF)
		}
	}
}

// checkedConn writes to a client, and reads what was passed of its bytes.
type checkedConn struct {
	net.Conn
	passed net.Conn
}

func (c checkedConn) Read(into []byte) (int, error)     { return c.passed.Read(into) }
func (c checkedConn) SetReadDeadline(t time.Time) error { return c.passed.SetReadDeadline(t) }
func (c checkedConn) Close() error                      { return c.passed.Close() }

func (c checkedConn) SetDeadline(t time.Time) error {
	return cmp.Or(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

// reach decides anew on each further connection, so a revoked host gets none.
func (c *inspected) reach() (net.Conn, error) {
	if server := c.spare.Swap(nil); server != nil && server.isIdle() {
		return server.unread(), nil
	}
	server, _, err := c.open(c.target, forTunnel)
	if err != nil {
		return nil, err
	}
	return server.unread(), nil
}

func (c *inspected) admit(request inspect.Request, invalid error) error {
	d := c.Inspection.decide(c.rules(), c.target, c.TLS != nil, request, invalid)
	if c.record(d); !d.Allowed {
		return refusal{d}
	}
	return nil
}

func refuseRequest(w http.ResponseWriter, err error) {
	status, text := http.StatusBadGateway, errorText(err)
	if errors.As(err, new(refusal)) {
		status = http.StatusForbidden
		w.Header().Set("X-Proxy-Error", "blocked-by-allowlist")
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, text)
}

// unread is the stream as a connection that starts with what is pending.
func (s *stream) unread() net.Conn { return unreadStream{s.conn, s} }

type unreadStream struct {
	net.Conn
	from *stream
}

func (u unreadStream) Read(into []byte) (int, error) {
	if len(u.from.pending) == 0 {
		return u.Conn.Read(into)
	}
	n := copy(into, u.from.pending)
	u.from.pending = u.from.pending[n:]
	return n, nil
}

func (u unreadStream) Close() error {
	u.from.close()
	return nil
}
