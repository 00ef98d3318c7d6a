package inspect

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"
)

// halfClosedGrace is how long an HTTP/1 client that has stopped sending is
// taken to be waiting still. From here it looks like one that has gone.
const halfClosedGrace = 30 * time.Second

// relay carries a session's requests.
type relay struct {
	*Session
	ctx       context.Context
	transport *http.Transport
	busy      work
}

func (r *relay) newTransport() *http.Transport {
	t := &http.Transport{
		TLSClientConfig: r.TLS, Protocols: new(http.Protocols), DisableCompression: true,
		MaxConnsPerHost: maxStreams, MaxResponseHeaderBytes: 4 * maxHeadSize,
		TLSHandshakeTimeout: handshakeTimeout, ExpectContinueTimeout: time.Second, IdleConnTimeout: 90 * time.Second,
		// What a client does not read piles up here.
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 1 << 20, MaxReceiveBufferPerConnection: 4<<20 - 1},
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			if !r.busy.begin() {
				return nil, net.ErrClosed
			}
			defer r.busy.done()
			server, err := r.Dial()
			if err != nil {
				return nil, Failure{err}
			}
			// The transport keeps a connection that is not idle yet when the session ends.
			return releasingConn{server, context.AfterFunc(r.ctx, func() { server.Close() })}, nil
		},
	}
	// Without TLS there is no way to ask, so the client's choice stands.
	t.Protocols.SetHTTP1(!r.HTTP2 || r.TLS != nil)
	t.Protocols.SetHTTP2(r.HTTP2 && r.TLS != nil)
	t.Protocols.SetUnencryptedHTTP2(r.HTTP2 && r.TLS == nil)
	return t
}

// releasingConn cancels, when it is closed, the function that would have closed it later.
type releasingConn struct {
	net.Conn
	release func() bool
}

func (c releasingConn) Close() error {
	c.release()
	return c.Conn.Close()
}

func (r *relay) ServeHTTP(w http.ResponseWriter, in *http.Request) {
	if !r.busy.begin() {
		panic(http.ErrAbortHandler)
	}
	defer r.busy.done()
	if err := r.Admit(NewRequest(in)); err != nil {
		r.refuse(w, err)
		return
	}
	carrier := carrier{relay: r}
	if len(r.Secrets) > 0 && r.TLS != nil {
		signer, release, err := findSigner(in, r.Secrets)
		defer release()
		if err != nil {
			r.refuse(w, Failure{err})
			return
		}
		carrier.signer = signer
	}
	ctx, cancel := r.lifetime(in)
	defer cancel()
	_ = http.NewResponseController(w).EnableFullDuplex() // both protocols have it
	w.Header()["Content-Type"] = nil                     // or net/http would guess one
	var proxy httputil.ReverseProxy
	proxy = httputil.ReverseProxy{
		Transport: carrier, BufferPool: buffers{}, ErrorLog: quietLog(),
		Rewrite: func(p *httputil.ProxyRequest) {
			r.rewrite(p)
			r.forwardTrailer(in, p.Out)
		},
		ModifyResponse: func(reply *http.Response) error {
			// A header without a body must not be flushed: gRPC needs its frame to end the stream too.
			if reply.ContentLength != 0 {
				proxy.FlushInterval = -1
			}
			// What follows a request for a WebSocket is no longer checked as HTTP.
			if isWebSocket(in.Header) && reply.StatusCode != http.StatusSwitchingProtocols {
				reply.Header.Set("Connection", "close")
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if in.Context().Err() != nil && in.ContentLength != 0 {
				panic(http.ErrAbortHandler) // the body broke off, which is no fault of the server's
			}
			r.refuse(w, r.explain(err))
		},
	}
	proxy.ServeHTTP(w, in.WithContext(ctx))
}

// lifetime returns the context of the request to the server.
func (r *relay) lifetime(in *http.Request) (context.Context, context.CancelFunc) {
	if r.HTTP2 {
		return context.WithCancel(in.Context())
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(in.Context()))
	stopWithSession := context.AfterFunc(r.ctx, cancel)
	stopWithClient := context.AfterFunc(in.Context(), func() { time.AfterFunc(halfClosedGrace, cancel) })
	return ctx, func() {
		stopWithSession()
		stopWithClient()
		cancel()
	}
}

func (r *relay) refuse(w http.ResponseWriter, err error) {
	if !r.HTTP2 {
		w.Header().Set("Connection", "close")
	}
	r.Refuse(w, err)
}

// explain drops net/http's own words, which quote a malformed reply, secrets and all.
func (r *relay) explain(err error) Failure {
	if failure, ok := errors.AsType[Failure](err); ok {
		return failure
	}
	if distrust := Distrust(r.Server, err); distrust != nil {
		return Failure{distrust}
	}
	return Failure{fmt.Errorf("%s gave no valid answer", r.Server)}
}

// Distrust gives the remedy for a server's certificate that was not accepted. It returns nil for any other error.
func Distrust(server string, err error) error {
	untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err)
	if !ok {
		return nil
	}
	return fmt.Errorf("cannot trust %s: %w; if its root is private, add that to network.ca", server, untrusted.Err)
}

func (r *relay) rewrite(p *httputil.ProxyRequest) {
	p.Out.URL = forwardedURL(p.In)
	p.Out.URL.Host = r.Server
	p.Out.URL.Scheme = "http"
	if r.TLS != nil {
		p.Out.URL.Scheme = "https"
	}
	for name := range p.Out.Header {
		if overridesRoute(name) {
			delete(p.Out.Header, name)
		}
	}
	// Any other protocol, h2c above all, would carry requests that no rule sees.
	if upgrade := p.Out.Header.Get("Upgrade"); !strings.EqualFold(upgrade, "websocket") {
		p.Out.Header.Del("Upgrade")
		p.Out.Header.Del("Connection")
	}
	// A server that expects no body may read it as the next request, which no rule has seen (RFC 9110, 9.3.1).
	expectsBody := slices.Contains([]string{http.MethodPost, http.MethodPut, http.MethodPatch}, p.In.Method)
	p.Out.Close = p.In.ContentLength != 0 && !expectsBody
	if len(r.Secrets) > 0 {
		askForPlainReply(p.Out.Header)
	}
}

// overridesRoute is true of the fields that some servers route by, in place of the host and path that were judged.
func overridesRoute(name string) bool {
	routing := []string{"xoriginalurl", "xrewriteurl", "xforwardedhost", "xhost", "xhttphostoverride"}
	return slices.Contains(routing, letters(name))
}

// forwardedURL keeps the client's own spelling of the path and query.
func forwardedURL(in *http.Request) *url.URL {
	out := &url.URL{
		Path: in.URL.Path, RawPath: in.URL.RawPath, RawQuery: in.URL.RawQuery, ForceQuery: in.URL.ForceQuery,
	}
	// net/url ignores a RawPath with a character such as "{", so it goes in Opaque.
	// An Opaque that starts with two slashes would be read as a host.
	if raw := in.URL.RawPath; raw != "" && !strings.HasPrefix(raw, "//") {
		out.Opaque = raw
	} else if in.URL.Opaque != "" {
		out.Opaque = "?" // no path at all
	}
	return out
}

// carrier takes one request to the server.
type carrier struct {
	*relay
	// signer is nil unless a placeholder has signed the request.
	signer *signer
}

// RoundTrip is the only place where a request contains a secret.
func (r carrier) RoundTrip(out *http.Request) (*http.Response, error) {
	if len(r.Secrets) == 0 {
		return r.roundTrip(out)
	}
	masks, err := insertSecrets(out.Header, r.Secrets, r.TLS != nil)
	if err != nil {
		return nil, Failure{err}
	}
	if r.signer != nil {
		ofSignature, err := r.signer.sign(out)
		if err != nil {
			return nil, Failure{err}
		}
		masks = append(masks, ofSignature...)
	}
	// Interim replies would be passed on unmasked.
	httptrace.ContextClientTrace(out.Context()).Got1xxResponse = nil
	reply, err := r.roundTrip(out)
	if err != nil {
		return nil, err
	}
	// The client would send a cookie back, and be refused.
	if r.Exclusive {
		reply.Header.Del("Set-Cookie")
	}
	if err := masks.hideIn(reply); err != nil {
		reply.Body.Close()
		return nil, Failure{fmt.Errorf("%s: %w", r.Server, err)}
	}
	return reply, nil
}

func (r *relay) roundTrip(out *http.Request) (*http.Response, error) {
	reply, err := r.transport.RoundTrip(out)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode == http.StatusSwitchingProtocols && (!isWebSocket(out.Header) || !isWebSocket(reply.Header)) {
		reply.Body.Close()
		return nil, errors.New("the server switched protocols unasked")
	}
	return reply, nil
}

const bufferSize = 64 << 10

var spareBuffers sync.Pool

type buffers struct{}

func (buffers) Get() []byte {
	if spare, ok := spareBuffers.Get().(*[bufferSize]byte); ok {
		return spare[:]
	}
	return make([]byte, bufferSize)
}

func (buffers) Put(buffer []byte) { spareBuffers.Put((*[bufferSize]byte)(buffer)) }
