package filter

import (
	"context"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/carrel-sandbox/carrel/filter/internal/addressbook"
	"github.com/carrel-sandbox/carrel/filter/internal/stream"
)

// The gateway runs outside the sandbox and reads its bytes, so each thing that
// a client can make it keep is bounded. Every sandbox has bounds of its own.
const (
	maxConnections   = 1024
	handshakeTimeout = 10 * time.Second
	dialTimeout      = 30 * time.Second
)

// Gateway carries one sandbox's traffic.
type Gateway struct {
	// DialAgent connects to a port inside another agent. Set it before the gateway serves.
	DialAgent func(ctx context.Context, name string, port uint16) (*net.TCPConn, error)
	// Inspection must be set before the gateway serves, or hosts with request rules are refused.
	Inspection *Inspection
	// OnQuestion, if set before the gateway serves, is called on a goroutine of its
	// own for each new Question. ctx ends when the question does.
	OnQuestion func(ctx context.Context, question Question)

	current atomic.Pointer[Rules]
	record  func(Decision)
	roots   func() *x509.CertPool

	outside     network
	dial        func(ctx context.Context, address string) (stream.Conn, error)
	names       addressbook.Book
	connections connections
	questions   questions
	// openListeners opens the listeners inside that some rules need. It is nil without a network namespace.
	openListeners func(*Rules) error
	dialInside    func(context.Context, netip.AddrPort) (*net.TCPConn, error)
	// password is asked of clients where other processes can reach the gateway too. Only ListenOnHost sets it.
	password string

	ctx     context.Context
	cancel  context.CancelFunc
	clients clients
	workers sync.WaitGroup
}

// NewGateway returns a gateway that serves nothing yet. It calls record, from
// many goroutines, before it acts on each decision. extraRoots are trusted
// beside the host's own.
func NewGateway(rules *Rules, extraRoots []*x509.Certificate, record func(Decision)) *Gateway {
	g := &Gateway{record: record}
	g.clients.budget = budget{pool: &connectionPool, maximum: maxConnections}
	g.roots = sync.OnceValue(func() *x509.CertPool { return systemRootsAnd(extraRoots) })
	g.current.Store(rules)
	g.ctx, g.cancel = context.WithCancel(context.Background())
	g.useHostNetwork()
	return g
}

// Close ends every listener and connection. Nothing is recorded once it returns.
func (g *Gateway) Close() {
	g.cancel()
	g.workers.Wait()
	g.names.Clear()
}

func (g *Gateway) rules() *Rules { return g.current.Load() }

// refuse records a denial, and returns it as an error.
func (g *Gateway) refuse(d Decision) error {
	g.record(d)
	return refusal{d}
}

func systemRootsAnd(extra []*x509.Certificate) *x509.CertPool {
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool()
	}
	for _, root := range extra {
		pool.AddCert(root)
	}
	return pool
}

// closeAtEnd closes c with the gateway, unless release is called first.
func (g *Gateway) closeAtEnd(c io.Closer) (release func()) {
	stop := context.AfterFunc(g.ctx, func() { c.Close() })
	return func() { stop() }
}

// newStream returns a stream that ends with the gateway at the latest.
func (g *Gateway) newStream(c stream.Conn) *stream.Stream {
	return &stream.Stream{Conn: c, OnClose: g.closeAtEnd(c)}
}

// handler serves one client. The stream is closed when it returns.
type handler func(client *stream.Stream)

// serve accepts connections until the listener or the gateway is closed.
func (g *Gateway) serve(listener net.Listener, handle handler) {
	release := g.closeAtEnd(listener)
	g.workers.Go(func() {
		defer release()
		for {
			accepted, err := listener.Accept()
			client, ok := accepted.(stream.Conn)
			switch {
			case ok:
				g.startClient(client, handle)
			case errors.Is(err, net.ErrClosed):
				return
			default:
				time.Sleep(10 * time.Millisecond) // out of descriptors, until some connection ends
			}
		}
	})
}

// startClient serves a client in the background. If there are too many, it resets the client and returns false.
func (g *Gateway) startClient(c stream.Conn, handle handler) bool {
	client := g.newStream(c)
	allowed, ok := g.clients.admit(client)
	if !ok {
		g.record(overLimit("connections", allowed))
		client.Abort()
		return false
	}
	g.workers.Go(func() {
		defer g.clients.release(client)
		defer client.Close()
		handle(client)
	})
	return true
}
