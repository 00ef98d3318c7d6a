package filter

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/carrel-sandbox/carrel/filter/internal/endpoint"
	"github.com/carrel-sandbox/carrel/filter/internal/gitpush"
	"github.com/carrel-sandbox/carrel/filter/internal/sniff"
	"github.com/carrel-sandbox/carrel/filter/internal/socks"
	"github.com/carrel-sandbox/carrel/filter/internal/stream"
	"github.com/carrel-sandbox/carrel/profiles"
)

// script is a connection that says fixed bytes, a few at a time, and keeps what it is told.
type script struct {
	net.Conn
	says  io.Reader
	chunk int

	mutex sync.Mutex
	heard bytes.Buffer
}

func saying(data []byte, chunk uint8) *script {
	return &script{says: bytes.NewReader(data), chunk: int(chunk) + 1}
}

func (s *script) Read(into []byte) (int, error) { return s.says.Read(into[:min(len(into), s.chunk)]) }
func (s *script) Close() error                  { return nil }
func (s *script) CloseWrite() error             { return nil }

func (s *script) SetReadDeadline(time.Time) error  { return nil }
func (s *script) SetWriteDeadline(time.Time) error { return nil }

func (s *script) Write(data []byte) (int, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.heard.Write(data)
}

// fakeGateway allows ok.test alone, and fails the test if anything else is looked up or dialled.
func fakeGateway(t *testing.T, reply []byte) *Gateway {
	g := NewGateway(compile(t, "ok.test", ""), nil, func(Decision) {})
	t.Cleanup(g.Close)
	g.names.Listen = func(netip.AddrPort) (io.Closer, error) { return io.NopCloser(nil), nil }
	g.outside.isOwn = func(netip.Addr) bool { return false }
	g.outside.lookUp = func(_ context.Context, name string) ([]netip.Addr, error) {
		if name != "ok.test" {
			t.Errorf("looked up %q", name)
		}
		return []netip.Addr{netip.MustParseAddr("192.0.2.1")}, nil
	}
	g.dial = func(_ context.Context, address string) (stream.Conn, error) {
		if !strings.HasPrefix(address, "192.0.2.1:") {
			t.Errorf("dialled %q", address)
		}
		return saying(reply, 255), nil
	}
	return g
}

func FuzzProxy(f *testing.F) {
	f.Add([]byte("GET http://ok.test/ HTTP/1.1\r\n\r\nGET http://no.test/ HTTP/1.1\r\n\r\n"),
		[]byte("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n"), uint8(3))
	f.Add([]byte("CONNECT ok.test:443 HTTP/1.1\r\n\r\n\x16\x03\x01\x00\x04\x01\x00\x00\x00"), []byte("hi"), uint8(0))
	f.Add([]byte("GET http://ok.test/ HTTP/1.1\r\nUpgrade: x\r\n\r\nmore"),
		[]byte("HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 101 OK\r\n\r\nmore"), uint8(99))
	f.Fuzz(func(t *testing.T, request, reply []byte, chunk uint8) {
		fakeGateway(t, reply).serveProxy(stream.New(saying(request, chunk)))
	})
}

func FuzzSOCKS(f *testing.F) {
	f.Add([]byte("\x05\x01\x00\x05\x01\x00\x03\x07ok.test\x00\x50data"), uint8(0))
	f.Add([]byte("\x05\x01\x00\x05\x01\x00\x01\x7f\x00\x00\x01\x00\x50"), uint8(9))
	f.Fuzz(func(t *testing.T, request []byte, chunk uint8) {
		fakeGateway(t, nil).serveSOCKS(stream.New(saying(request, chunk)))
	})
}

func FuzzUpstreamSOCKS(f *testing.F) {
	f.Add([]byte("\x05\x02\x01\x00\x05\x00\x00\x03\x01a\x00\x50"), uint8(0))
	f.Fuzz(func(t *testing.T, replies []byte, chunk uint8) {
		proxy := saying(replies, chunk)
		_ = socks.Connect(stream.New(proxy), endpoint.Named("ok.test").WithPort(80), url.UserPassword("me", "password"))
		if strings.Contains(proxy.heard.String(), "password") && !bytes.HasPrefix(replies, []byte("\x05\x02")) {
			t.Errorf("%q gets the password without asking for it", replies)
		}
	})
}

// An entry of git.push without a wildcard lets no other repository or branch through.
func FuzzPushRule(f *testing.F) {
	f.Add("a.test:443/acme/app.git", "agent/a", "/acme/app", "refs/heads/agent/a")
	f.Add("[::1]/a", "refs/tags/v]", "/a/", "refs/tags/v")
	f.Fuzz(func(t *testing.T, repository, branch, otherPath, otherRef string) {
		entry, repositoryErr := parseRepository(profiles.Text{Value: repository}, noVariables)
		listed, branchErr := parseBranch(profiles.Text{Value: branch}, noVariables)
		if repositoryErr != nil || branchErr != nil || strings.Contains(repository+branch, "*") {
			return
		}
		if entry.matches(endpoint.Named("a.test").WithPort(443), otherPath) && repositoryName(otherPath) != entry.repository {
			t.Errorf("%q matches %q", repository, otherPath)
		}
		ref := fullRef(listed.Value)
		if gitpush.IsRef(otherRef) && matchesRef(ref, otherRef) != (ref == otherRef) {
			t.Errorf("%q is judged wrongly by %q", otherRef, branch)
		}
	})
}

// Whatever gets through a tunnel is the client's own bytes, and net/http finds no other host in them.
func FuzzTunnel(f *testing.F) {
	f.Add([]byte("POST / HTTP/1.1\r\nHost: ok.test\r\nContent-Length: 2\r\n\r\nhi"+
		"GET / HTTP/1.1\r\nHost: no.test\r\n\r\n"), uint8(0))
	f.Add([]byte("POST / HTTP/1.1\r\nHost: ok.test\r\nTransfer-Encoding: chunked\r\n\r\n"+
		"2;x\r\nhi\r\n0\r\nA: b\r\n\r\n"), uint8(200))
	f.Add([]byte("\x16\x03\x01\x00\x01\x01"), uint8(1))
	f.Add([]byte(sniff.HTTP2Preface+"\x00\x00\x09\x01\x04\x00\x00\x00\x01\x01\x07ok.test"), uint8(4))
	f.Add([]byte("SSH-2.0-x\r\n"), uint8(1))
	f.Fuzz(func(t *testing.T, sent []byte, chunk uint8) {
		server := saying(nil, 0)
		opened := endpoint.Named("ok.test").WithPort(80)
		fakeGateway(t, nil).tunnel(stream.New(saying(sent, chunk)), stream.New(server), opened)
		if !bytes.HasPrefix(sent, server.heard.Bytes()) {
			t.Fatalf("sent %q, but the server heard %q", sent, server.heard.Bytes())
		}
		for heard := bufio.NewReader(&server.heard); ; {
			r, err := http.ReadRequest(heard)
			if err != nil || r.ProtoMajor != 1 {
				return
			}
			if asked, _ := endpoint.ParseTarget(r.Host, 80); r.Host != "" && asked.Name != "ok.test" {
				t.Fatalf("the server was asked for %q", r.Host)
			}
			if _, err := io.Copy(io.Discard, r.Body); err != nil {
				return
			}
		}
	})
}

func FuzzDNS(f *testing.F) {
	for _, name := range []string{"OK.test.", "no.test.", `a\.b.ok.test.`} {
		query, _ := new(dns.Msg).SetQuestion(name, dns.TypeA).Pack()
		f.Add(append([]byte{0, byte(len(query))}, query...))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		client := saying(data, 7)
		fakeGateway(t, nil).serveDNSStream(stream.New(client))
		var reply dns.Msg
		if client.heard.Len() > 2 && reply.Unpack(client.heard.Bytes()[2:]) == nil && len(reply.Answer) > 0 {
			if name := strings.ToLower(reply.Answer[0].Header().Name); name != "ok.test." && name != "localhost." {
				t.Errorf("answered %q", name)
			}
		}
	})
}
