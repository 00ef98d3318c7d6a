package filter

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/carrel-sandbox/carrel/filter/internal/endpoint"
	"github.com/carrel-sandbox/carrel/filter/internal/gitpush"
	"github.com/carrel-sandbox/carrel/filter/internal/http1"
	"github.com/carrel-sandbox/carrel/filter/internal/inspect"
	"github.com/carrel-sandbox/carrel/filter/internal/sniff"
	"github.com/carrel-sandbox/carrel/filter/internal/stream"
)

// maxHTTP2 bounds the inspected connections that speak HTTP/2. Each can make
// the gateway keep 64 requests, and as many connections to a server.
const maxHTTP2 = 32

// inspected is a client's connection to a host whose requests the gateway reads.
type inspected struct {
	*Gateway
	inspect.Session
	target endpoint.Target
	// firstServer was opened when the client connected, and serves the first request.
	firstServer atomic.Pointer[stream.Stream]
}

func (g *Gateway) newInspected(server *stream.Stream, t endpoint.Target) *inspected {
	c := &inspected{Gateway: g, target: t}
	c.firstServer.Store(server)
	secrets, exclusive := g.Inspection.secretsFor(t)
	c.Session = inspect.Session{
		Server: t.String(), Secrets: secrets, Exclusive: exclusive != nil,
		Dial: c.dialServer, Admit: c.admitRequest, Refuse: refuseRequest,
	}
	return c
}

// serveInspected takes the place of a tunnel.
func (g *Gateway) serveInspected(client, server *stream.Stream, t endpoint.Target) {
	c := g.newInspected(server, t)
	client.SetTimeout(handshakeTimeout)
	protocol, _, err := sniff.Detect(client, io.Discard)
	releaseHTTP2, mayUseHTTP2 := g.Inspection.reserveHTTP2()
	defer releaseHTTP2()
	switch protocol {
	case sniff.TLS:
		client, err = c.terminateTLS(client, mayUseHTTP2)
		if err != nil {
			return
		}
		defer client.Close()
	case sniff.HTTP1, sniff.HTTP2:
		c.HTTP2 = protocol == sniff.HTTP2
	default:
		// A client that hangs up without a word was refused nothing.
		if len(client.Buffered) > 0 || err != nil && g.ctx.Err() == nil {
			g.record(c.notHTTP())
		}
		client.Abort()
		return
	}
	client.ClearTimeout()
	switch {
	case !c.HTTP2:
		releaseHTTP2()
		c.serveHTTP1(client)
	case mayUseHTTP2:
		c.Serve(g.ctx, client.AsConn())
	default:
		g.record(overLimit("inspected HTTP/2 connections", maxHTTP2))
		client.Abort()
	}
}

// denial refuses a connection that cannot be inspected.
func (c *inspected) denial(why, remedy string) Decision {
	return connectionTo(c.target).deny("its requests are inspected, and "+why, remedy)
}

func (c *inspected) notHTTP() Decision {
	if entry := c.rules().pushRuleFor(c.target); entry != nil {
		return connectionTo(c.target).denyUnseenPush(entry)
	}
	return c.denial("this is not HTTP", "give the host a port under secrets and network.requests")
}

func (in *Inspection) reserveHTTP2() (release func(), ok bool) {
	select {
	case in.http2Slots <- struct{}{}:
		return sync.OnceFunc(func() { <-in.http2Slots }), true
	default:
		return func() {}, false
	}
}

// terminateTLS answers the ClientHello in the server's place, and returns the decrypted stream.
func (c *inspected) terminateTLS(client *stream.Stream, mayUseHTTP2 bool) (*stream.Stream, error) {
	name, err := c.certificateName(client)
	if err != nil {
		client.Finish([]byte(sniff.AccessDenied))
		return nil, err
	}
	config, err := c.Inspection.authority.ServerConfig(name)
	if err != nil {
		return nil, err
	}
	if !mayUseHTTP2 {
		config.NextProtos = []string{"http/1.1", "h2"}
	}
	secured := tls.Server(client.AsConn(), config)
	ctx, cancel := context.WithTimeout(c.ctx, handshakeTimeout)
	defer cancel()
	if err := secured.HandshakeContext(ctx); err != nil {
		return nil, c.refuse(c.denial("the client broke off the TLS handshake", "have the client trust $SSL_CERT_FILE"))
	}
	c.HTTP2 = secured.ConnectionState().NegotiatedProtocol == "h2"
	c.TLS = c.verifying(name)
	return stream.New(secured), nil
}

// verifying returns the settings with which the gateway speaks TLS to a server.
func (g *Gateway) verifying(name string) *tls.Config {
	return &tls.Config{ServerName: name, RootCAs: g.roots(), MinVersion: tls.VersionTLS12}
}

// certificateName returns the name or address that the client expects a certificate for.
func (c *inspected) certificateName(client *stream.Stream) (string, error) {
	name, err := sniff.ServerName(client)
	switch {
	case err != nil:
		return "", c.refuse(unreadableHello(c.target))
	case name == "" && c.target.Name == endpoint.Localhost:
		return endpoint.Loopback4.String(), nil // a client gives no name for an address
	case name == "":
		return c.target.Host.String(), nil
	case strings.HasSuffix(name, "."):
		// crypto/tls cannot answer it, and the ClientHello cannot be changed, since the keys depend on it.
		return "", c.refuse(c.denial("its SNI ends with a dot, which TLS forbids", "write the host without it"))
	case !c.target.IsSpelled(name):
		return "", c.refuse(c.denial("its ClientHello names "+clip(name), ""))
	}
	named, err := endpoint.ParseHost(name)
	return named.String(), err
}

// serveHTTP1 shows net/http only what the gateway's own parser has passed.
// net/http would settle for one reading of a request that has two.
func (c *inspected) serveHTTP1(client *stream.Stream) {
	ours, theirs := net.Pipe()
	malformed := make(chan error, 1)
	served := make(chan struct{})
	go func() {
		defer close(served)
		c.Serve(c.ctx, checkedConn{client.Conn, theirs})
		_ = client.Conn.SetWriteDeadline(time.Now().Add(handshakeTimeout))
		select {
		case err := <-malformed:
			_, _ = client.Conn.Write(errorReply(err))
		default:
		}
		client.CloseWrite()
		// Not at once: closing with input unread would reset the connection, and might lose the last reply.
		time.AfterFunc(time.Second, func() { client.Conn.Close() })
	}()
	err := copyRequests(ours, client)
	if errors.Is(err, http1.ErrMalformed) || errors.Is(err, stream.ErrTooLong) {
		c.record(Decision{Kind: Request, Target: origin(c.target, c.TLS != nil), Rule: err.Error()})
		malformed <- err
	}
	ours.Close()
	_, _ = io.Copy(io.Discard, client.Conn)
	<-served
}

// copyRequests passes requests on until one is malformed, or is for a WebSocket.
func copyRequests(to io.Writer, client *stream.Stream) error {
	for {
		// A kept connection may be silent between requests for any time.
		if err := client.Fill(1); err != nil {
			return err
		}
		r, err := readRequest(client)
		if err != nil {
			return err
		}
		if _, err := to.Write(bytes.TrimLeft(r.Raw, "\r\n")); err != nil {
			return err
		}
		if err := http1.CopyBody(to, client, r.Body); err != nil {
			return err
		}
		if httpguts.HeaderValuesContainsToken(r.Values("Upgrade"), "websocket") {
			return client.CopyTo(to, stream.UntilEOF)
		}
	}
}

// checkedConn writes to a client, and reads those of its bytes that copyRequests has passed.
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

// dialServer decides anew on each further connection, so a revoked host gets none.
func (c *inspected) dialServer() (net.Conn, error) {
	server := c.firstServer.Swap(nil)
	if server != nil && server.IsIdle() {
		return server.AsConn(), nil
	}
	server, _, err := c.open(c.target, forTunnel)
	if err != nil {
		return nil, err
	}
	return server.AsConn(), nil
}

func (c *inspected) admitRequest(request inspect.Request, invalid error) error {
	rules := c.rules()
	d := c.Inspection.decideRequest(rules, c.target, c.TLS != nil, request, invalid)
	if !d.Allowed {
		return c.refuse(d)
	}
	if rules.pushRuleFor(c.target) != nil {
		if err := c.checkPush(rules, c.target, request); err != nil {
			return err
		}
	}
	c.record(d)
	return nil
}

func refuseRequest(w http.ResponseWriter, err error) {
	if push, ok := errors.AsType[pushRefusal](err); ok {
		w.Header().Set("Content-Type", gitpush.ReportType)
		_, _ = w.Write(push.report)
		return
	}
	status := http.StatusBadGateway
	if isRefusal(err) {
		status = http.StatusForbidden
		w.Header().Set("X-Proxy-Error", "blocked-by-allowlist")
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, errorText(err))
}
