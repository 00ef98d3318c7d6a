package filter

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/filter/internal/endpoint"
	"github.com/carrel-sandbox/carrel/filter/internal/http1"
	"github.com/carrel-sandbox/carrel/filter/internal/inspect"
	"github.com/carrel-sandbox/carrel/filter/internal/stream"
)

// proxySession is one client's connection to the HTTP proxy. Each request on it
// is judged anew, since it may be for another host.
type proxySession struct {
	*Gateway
	client *stream.Stream
	// server is kept from the last request, with the route that led to it.
	server *stream.Stream
	way    route
}

func (g *Gateway) serveProxy(client *stream.Stream) {
	p := proxySession{Gateway: g, client: client}
	defer p.closeServer()
	for {
		if err := p.serveRequest(); err != nil {
			client.Finish(errorReply(err))
			return
		}
	}
}

func (p *proxySession) serveRequest() error {
	r, err := readRequest(p.client)
	switch {
	case err != nil:
		return err
	case !p.isAuthorized(r):
		return errNoPassword
	case r.Method == http.MethodConnect:
		return p.connect(r)
	}
	return p.forward(r)
}

// readRequest gives a client a limited time to send a request's head.
func readRequest(client *stream.Stream) (*http1.Request, error) {
	client.SetTimeout(handshakeTimeout)
	defer client.ClearTimeout()
	return http1.ReadRequest(client)
}

// parseRequested reads the target that a client asks for, and refuses a malformed one.
func (g *Gateway) parseRequested(text string, defaultPort uint16) (endpoint.Target, error) {
	t, err := endpoint.ParseTarget(text, defaultPort)
	if err != nil {
		return t, g.refuse(invalidName(Connect, text))
	}
	return t, nil
}

func (p *proxySession) closeServer() {
	if p.server != nil {
		p.server.Close()
		p.server = nil
	}
}

func (p *proxySession) openServer(t endpoint.Target, purpose purpose) (err error) {
	p.closeServer()
	p.server, p.way, err = p.open(t, purpose)
	if err != nil {
		return serverError{err}
	}
	// Through a tunnel the gateway speaks to the server itself, which must not get the proxy's password.
	if p.way.isTunnelled(purpose) {
		p.way.proxy = nil
	}
	return nil
}

// openSecureServer speaks TLS for a client that leaves that to its proxy.
func (p *proxySession) openSecureServer(t endpoint.Target) error {
	if err := p.openServer(t, forTunnel); err != nil {
		return err
	}
	secured := tls.Client(p.server.AsConn(), p.verifying(t.Host.String()))
	ctx, cancel := context.WithTimeout(p.ctx, handshakeTimeout)
	defer cancel()
	if err := secured.HandshakeContext(ctx); err != nil {
		return serverError{cmp.Or(inspect.Distrust(t.String(), err), fmt.Errorf("%s speaks no TLS: %w", t, err))}
	}
	p.server = stream.New(secured)
	return nil
}

func (p *proxySession) connect(r *http1.Request) error {
	t, err := p.parseRequested(r.URI, 0)
	if err != nil {
		return err
	}
	if err := p.openServer(t, forTunnel); err != nil {
		return err
	}
	_, err = io.WriteString(p.client.Conn, "HTTP/1.1 200 Connection Established\r\n\r\n")
	if err == nil {
		p.tunnel(p.client, p.server, p.way.target)
	}
	return errAnswered
}

func (p *proxySession) forward(r *http1.Request) error {
	u, _ := http1.SplitURL(r.URI)
	defaultPort := endpoint.WebPort(u.Scheme)
	if defaultPort == 0 {
		return errors.New("this is a proxy: ask for an http:// or https:// address, or use CONNECT")
	}
	secure := u.Scheme == "https"
	t, err := p.parseRequested(u.Authority, defaultPort)
	if err != nil {
		return err
	}
	t = p.restoreName(t)
	if p.Inspection.inspects(t) {
		return p.forwardInspected(r, t, secure)
	}
	if secure {
		err = p.openSecureServer(t)
	} else if p.server == nil || p.way.target != t || !p.server.IsIdle() {
		err = p.openServer(t, forRequests)
	}
	if err != nil {
		return err
	}
	// The address may have been given to a name just now.
	if p.Inspection.inspects(p.way.target) {
		return p.forwardInspected(r, p.way.target, secure)
	}
	if err := p.checkClaims(p.way.target, r.Values("Host")...); err != nil {
		return err
	}
	if strings.EqualFold(r.Method, http.MethodTrace) && p.way.proxy != nil {
		return errors.New("TRACE is refused, because it would echo the upstream proxy's password")
	}
	if _, err := io.WriteString(p.server.Conn, forwardedHead(r, u, p.way)); err != nil {
		return serverError{err}
	}
	return p.exchange(r)
}

// forwardInspected ends the session, since the client's next request may be for another host.
func (p *proxySession) forwardInspected(r *http1.Request, t endpoint.Target, secure bool) error {
	if err := p.openServer(t, forTunnel); err != nil {
		return err
	}
	p.client.Buffered = slices.Concat(r.Raw, p.client.Buffered)
	c := p.newInspected(p.server, p.way.target)
	c.Once = true
	if secure {
		c.TLS = p.verifying(c.target.Host.String())
	}
	c.serveHTTP1(p.client)
	return errAnswered
}

// forwardedHead is r's head without what was meant for this proxy.
func forwardedHead(r *http1.Request, u http1.URL, way route) string {
	var h strings.Builder
	if way.proxy == nil {
		fmt.Fprintf(&h, "%s %s %s\r\n", r.Method, u.Path, r.Version)
	} else {
		fmt.Fprintf(&h, "%s %s%s %s\r\n", r.Method, origin(way.proxyTarget(), false), u.Path, r.Version)
		h.WriteString(way.proxy.authorization)
	}
	if len(r.Values("Host")) == 0 {
		fmt.Fprintf(&h, "Host: %s\r\n", strings.TrimPrefix(origin(way.target, u.Scheme == "https"), u.Scheme+"://"))
	}
	for _, f := range r.Fields {
		if !strings.EqualFold(f.Name, "Proxy-Connection") && !strings.EqualFold(f.Name, "Proxy-Authorization") {
			h.WriteString(f.Line + "\r\n")
		}
	}
	return h.String() + "\r\n"
}

// exchange relays a request's body and its reply at the same time, since either
// may wait on the other. It returns nil once the client starts its next request.
func (p *proxySession) exchange(r *http1.Request) error {
	client, server := p.client, p.server
	sent := make(chan error, 1)
	go func() {
		err := http1.CopyBody(server.Conn, client, r.Body)
		if err == nil {
			err = client.Fill(1)
		}
		if err != nil {
			client.PassEOF(server)
		}
		sent <- err
	}()
	reply, err := p.relayReply(r)
	switch {
	case err == nil && reply.Status == http.StatusSwitchingProtocols:
		stream.Relay(client, server, func() error {
			if err := <-sent; err != nil {
				return err
			}
			return client.CopyTo(server.Conn, stream.UntilEOF)
		})
		return errAnswered
	case err == nil && reply.Body(r) != stream.UntilEOF && !reply.Closes() && !r.Closes():
		if err := <-sent; err != nil {
			return errAnswered
		}
		return nil
	}
	p.closeServer()
	client.SetTimeout(0) // wakes the goroutine above
	<-sent
	return cmp.Or(err, errAnswered)
}

// relayReply passes on any interim replies and then the final one, which it returns.
func (p *proxySession) relayReply(r *http1.Request) (*http1.Response, error) {
	for {
		reply, err := http1.ReadResponse(p.server)
		if err != nil {
			return nil, serverError{fmt.Errorf("%s gave no answer: %w", p.way.target, err)}
		}
		isProxyError := reply.Status == http.StatusProxyAuthRequired || len(reply.Values("X-Squid-Error")) > 0
		if p.way.proxy != nil && isProxyError {
			return nil, serverError{upstreamRefused(reply)}
		}
		_, err = p.client.Conn.Write(reply.Raw)
		if err == nil {
			err = http1.CopyBody(p.client.Conn, p.server, reply.Body(r))
		}
		if err != nil {
			p.client.Abort()
			return nil, errAnswered
		}
		if reply.Status >= http.StatusOK || reply.Status == http.StatusSwitchingProtocols {
			return reply, nil
		}
	}
}
