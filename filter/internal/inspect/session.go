package inspect

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	// maxStreams bounds the requests at once on a connection, and so the connections that they cause.
	maxStreams       = 64
	maxHeadSize      = 64 << 10
	handshakeTimeout = 10 * time.Second
)

// Session is one client's connection to one host. Every request on it goes to
// that host, whatever it says.
type Session struct {
	// Server is HOST:PORT.
	Server string
	// TLS verifies the server. It is nil for plain HTTP.
	TLS   *tls.Config
	HTTP2 bool
	// Once ends the session after one request.
	Once    bool
	Secrets []*Secret
	// Exclusive says that Admit refuses other credentials.
	Exclusive bool

	// Dial connects to Server, as often as is needed.
	Dial func() (net.Conn, error)
	// Admit decides on a request, which is malformed if invalid is not nil.
	Admit func(r Request, invalid error) error
	// Refuse tells the client of an error of Admit's, or of a Failure.
	Refuse func(http.ResponseWriter, error)
}

// Failure is why an admitted request has no reply. It never quotes the server.
type Failure struct{ error }

func (f Failure) Unwrap() error { return f.error }

// Serve relays requests from a connection that is already decrypted. It closes
// the connection, and calls nothing of the session's once it has returned.
func (s *Session) Serve(ctx context.Context, client net.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r := &relay{Session: s, ctx: ctx}
	r.transport = r.newTransport()
	defer r.transport.CloseIdleConnections()
	server := &http.Server{
		Handler: r, Protocols: new(http.Protocols), ErrorLog: quietLog(),
		MaxHeaderBytes: maxHeadSize, DisableGeneralOptionsHandler: true,
		HTTP2: &http.HTTP2Config{MaxConcurrentStreams: maxStreams, MaxReadFrameSize: maxHeadSize},
	}
	server.Protocols.SetHTTP1(!s.HTTP2)
	server.Protocols.SetUnencryptedHTTP2(s.HTTP2)
	server.SetKeepAlivesEnabled(!s.Once)
	_ = server.Serve(&oneConnListener{Conn: client, closed: make(chan struct{})}) // always net.ErrClosed
	cancel()
	r.busy.end()
}

func quietLog() *log.Logger { return log.New(io.Discard, "", 0) }

// oneConnListener is a connection, and a listener that gives it once and then lasts as long as it does.
type oneConnListener struct {
	net.Conn
	accepted bool
	closing  sync.Once
	closed   chan struct{}
}

func (s *oneConnListener) Accept() (net.Conn, error) {
	if !s.accepted {
		s.accepted = true
		return s, nil
	}
	<-s.closed
	return nil, net.ErrClosed
}

func (s *oneConnListener) Addr() net.Addr { return s.LocalAddr() }

func (s *oneConnListener) Close() (err error) {
	s.closing.Do(func() {
		err = s.Conn.Close()
		close(s.closed)
	})
	return err
}

// work counts what net/http runs on goroutines of its own, which can outlast the connection.
type work struct {
	mutex   sync.Mutex
	ended   bool
	running sync.WaitGroup
}

func (w *work) begin() bool {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if !w.ended {
		w.running.Add(1)
	}
	return !w.ended
}

func (w *work) done() { w.running.Done() }

func (w *work) end() {
	w.mutex.Lock()
	w.ended = true
	w.mutex.Unlock()
	w.running.Wait()
}
