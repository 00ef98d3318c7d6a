package filter

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/carrel-sandbox/carrel/internal/textutil"
)

// proxySession is one client's connection to the HTTP proxy. Each request on it
// is judged anew, since it may be for another host.
type proxySession struct {
	*Gateway
	client *stream
	// server is kept from the last request, with the route that led to it.
	server *stream
	way    route
}

func (g *Gateway) serveProxy(client *stream) {
	p := proxySession{Gateway: g, client: client}
	defer p.dropServer()
	for {
		client.deadline(time.Now().Add(handshakeTimeout))
		r, err := readRequest(client)
		client.deadline(time.Time{})
		switch {
		case err != nil:
		case !g.knowsPassword(r):
			err = errNoPassword
		case r.method == "CONNECT":
			err = p.connect(r)
		default:
			err = p.forward(r)
		}
		if err != nil {
			client.finish(errorReply(err))
			return
		}
	}
}

// errAnswered ends a session whose client needs no further word.
var errAnswered = errors.New("the exchange is over")

// failure is a fault beyond the gateway, as opposed to the client's own.
type failure struct{ error }

// errorReply refuses as srt does, since programs look for its header and words.
func errorReply(err error) []byte {
	status, header, text := "400 Bad Request", "", errorText(err)
	switch refused, isRefusal := errors.AsType[refusal](err); {
	case isRefusal:
		status, header = "403 "+refused.statusPhrase(), "X-Proxy-Error: blocked-by-allowlist\r\n"
	case errors.As(err, new(failure)):
		status = "502 Bad Gateway"
	case errors.Is(err, errNoPassword):
		status, header = "407 Proxy Authentication Required", "Proxy-Authenticate: Basic realm=\"carrel\"\r\n"
	case errors.Is(err, errTooLong):
		status = "431 Request Header Fields Too Large"
	case errors.Is(err, errAnswered), errors.Is(err, io.EOF):
		return nil
	}
	return fmt.Appendf(nil, "HTTP/1.1 %s\r\n%sContent-Type: text/plain; charset=utf-8\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s",
		status, header, len(text), text)
}

func errorText(err error) string {
	if errors.As(err, new(refusal)) {
		return "Connection blocked by network allowlist: " + textutil.Escape(err.Error()) + "\n"
	}
	return "carrel: " + textutil.Escape(err.Error()) + "\n"
}

func (f failure) Unwrap() error { return f.error }

// parseAsked reads the target that a client asks for, and records a bad one.
func (g *Gateway) parseAsked(text string, defaultPort uint16) (target, error) {
	t, err := parseTarget(text, defaultPort)
	if err != nil {
		err = refuseInvalid(Connect, text)
		g.recordRefusal(err)
	}
	return t, err
}

func (p *proxySession) dropServer() {
	if p.server != nil {
		p.server.close()
		p.server = nil
	}
}

func (p *proxySession) openServer(t target, purpose purpose) (err error) {
	p.dropServer()
	if p.server, p.way, err = p.open(t, purpose); err != nil {
		return failure{err}
	}
	return nil
}

func (p *proxySession) connect(r *request) error {
	t, err := p.parseAsked(r.uri, 0)
	if err != nil {
		return err
	}
	if err := p.openServer(t, forTunnel); err != nil {
		return err
	}
	if _, err := io.WriteString(p.client.conn, "HTTP/1.1 200 Connection Established\r\n\r\n"); err == nil {
		p.tunnel(p.client, p.server, p.way.target)
	}
	return errAnswered
}

func (p *proxySession) forward(r *request) error {
	scheme, authority, path, _ := r.absolute()
	if scheme != "http" {
		return errors.New("this is a proxy: ask for an http:// address, or use CONNECT")
	}
	t, err := p.parseAsked(authority, 80)
	if err != nil {
		return err
	}
	if t = p.named(t); p.Inspection.inspects(t) {
		return p.forwardInspected(r, t)
	}
	if p.server == nil || p.way.target != t || !p.server.isIdle() {
		if err := p.openServer(t, forRequests); err != nil {
			return err
		}
	}
	// The address may have been given to a name just now.
	if p.Inspection.inspects(p.way.target) {
		return p.forwardInspected(r, p.way.target)
	}
	if err := p.admitClaims(p.way.target, r.values("Host")); err != nil {
		return err
	}
	if strings.EqualFold(r.method, "TRACE") && p.way.proxy != nil {
		return errors.New("TRACE is refused, because it would echo the upstream proxy's password")
	}
	if _, err := io.WriteString(p.server.conn, onwardHead(r, path, p.way)); err != nil {
		return failure{err}
	}
	return p.exchange(r)
}

// forwardInspected ends the session, since the client's next request may be for another host.
func (p *proxySession) forwardInspected(r *request, t target) error {
	if err := p.openServer(t, forTunnel); err != nil {
		return err
	}
	p.client.pending = slices.Concat(r.raw, p.client.pending)
	c := p.newInspected(p.server, p.way.target)
	c.Once = true
	c.serveHTTP1(p.client)
	return errAnswered
}

// onwardHead is r's head without what was meant for this proxy.
func onwardHead(r *request, path string, way route) string {
	var h strings.Builder
	if way.proxy == nil {
		fmt.Fprintf(&h, "%s %s %s\r\n", r.method, path, r.version)
	} else {
		fmt.Fprintf(&h, "%s http://%s%s %s\r\n%s", r.method, strings.TrimSuffix(way.asked().String(), ":80"), path, r.version, way.proxy.authorization)
	}
	if len(r.values("Host")) == 0 {
		fmt.Fprintf(&h, "Host: %s\r\n", strings.TrimSuffix(way.target.String(), ":80"))
	}
	for _, f := range r.fields {
		if !strings.EqualFold(f.name, "Proxy-Connection") && !strings.EqualFold(f.name, "Proxy-Authorization") {
			h.WriteString(f.line + "\r\n")
		}
	}
	return h.String() + "\r\n"
}

// exchange relays a request's body and its reply at the same time, since either
// may wait on the other. It returns nil once the client starts its next request.
func (p *proxySession) exchange(r *request) error {
	client, server := p.client, p.server
	sent := make(chan error, 1)
	go func() {
		err := copyBody(server.conn, client, r.body)
		if err == nil {
			err = client.need(1)
		}
		if err != nil {
			server.closeWrite()
		}
		sent <- err
	}()
	reply, err := p.relayReply(r)
	switch {
	case err == nil && reply.status == 101:
		relay(client, server, func() error {
			if err := <-sent; err != nil {
				return err
			}
			return client.copyTo(server.conn, untilEOF)
		})
		return errAnswered
	case err == nil && reply.body(r) != untilEOF && !reply.closes(reply.version) && !r.closes(r.version):
		if <-sent != nil {
			return errAnswered
		}
		return nil
	}
	p.dropServer()
	client.deadline(time.Now())
	<-sent
	if err != nil {
		return err
	}
	return errAnswered
}

// relayReply passes on any interim replies and then the final one, which it returns.
func (p *proxySession) relayReply(r *request) (*response, error) {
	for {
		reply, err := readResponse(p.server)
		switch {
		case err != nil:
			return nil, failure{fmt.Errorf("%s gave no answer: %w", p.way.target, err)}
		case p.way.proxy != nil && (reply.status == 407 || len(reply.values("X-Squid-Error")) > 0):
			return nil, failure{upstreamRefused(reply)}
		}
		if _, err = p.client.conn.Write(reply.raw); err == nil {
			err = copyBody(p.client.conn, p.server, reply.body(r))
		}
		if err != nil {
			p.client.abort()
			return nil, errAnswered
		}
		if reply.status >= 200 || reply.status == 101 {
			return reply, nil
		}
	}
}
