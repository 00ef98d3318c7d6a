package sniff

import (
	"crypto/tls"
	"errors"
	"io"
	"net"

	"github.com/carrel-sandbox/carrel/filter/internal/stream"
)

// The numbers of RFC 8446.
const (
	recordAlert     = 21
	recordHandshake = 22
	clientHello     = 1
)

// AccessDenied is a fatal TLS alert, which clients report by that name.
const AccessDenied = "\x15\x03\x03\x00\x02\x02\x31"

func mayBeTLS(start []byte) bool {
	if len(start) == 0 || start[0] != recordHandshake && start[0] != recordAlert {
		return false
	}
	return len(start) == 1 || start[1] < 0x10 // the major version
}

// classifyRecord tells TLS from a binary protocol that happens to start like it.
func classifyRecord(start []byte) Protocol {
	if len(start) < 6 {
		return undecided
	}
	length := int(start[3])<<8 | int(start[4])
	switch {
	case start[0] == recordHandshake && start[5] == clientHello:
		return TLS
	// Servers skip empty records and warnings, so those could hide a ClientHello.
	case start[0] == recordHandshake && length == 0 && mayBeTLS(start[5:]), start[0] == recordAlert && length == 2:
		return TLS
	}
	return Other
}

// ServerName returns the SNI of the ClientHello that the client is sending, or "" if it has none.
// The ClientHello stays buffered. crypto/tls does the parsing, across packets and records.
func ServerName(client *stream.Stream) (string, error) {
	name, err := readServerName(&peekConn{Conn: client.Conn, client: client})
	if err == nil {
		return name, nil
	}
	dotted, dot, found := dottedName(client.Buffered)
	if !found {
		return "", err
	}
	// crypto/tls must still accept all the rest, and find the same name.
	name, _ = readServerName(&peekConn{Conn: client.Conn, client: client, dot: dot})
	if name != dotted[:len(dotted)-1]+string(notADot) {
		return "", err
	}
	return dotted, nil
}

func readServerName(from *peekConn) (string, error) {
	var hello *tls.ClientHelloInfo
	config := &tls.Config{
		MinVersion: tls.VersionTLS12,
		GetConfigForClient: func(info *tls.ClientHelloInfo) (*tls.Config, error) {
			hello = info
			return nil, errors.New("the ClientHello is all that is needed")
		},
	}
	err := tls.Server(from, config).Handshake()
	if hello == nil {
		return "", err
	}
	return hello.ServerName, nil
}

const notADot = '_'

// peekConn shows a stream's bytes without consuming them, and sends nothing.
type peekConn struct {
	net.Conn
	client *stream.Stream
	offset int
	// dot, unless it is 0, is the offset of a byte that is shown as notADot.
	dot int
}

func (p *peekConn) Read(into []byte) (int, error) {
	if err := p.client.Fill(p.offset + 1); err != nil {
		return 0, err
	}
	n := copy(into, p.client.Buffered[p.offset:])
	if i := p.dot - p.offset; p.dot > 0 && 0 <= i && i < n {
		into[i] = notADot
	}
	p.offset += n
	return n, nil
}

func (p *peekConn) Write([]byte) (int, error) { return 0, io.ErrClosedPipe }
