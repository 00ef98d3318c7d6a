package stream

import (
	"crypto/tls"
	"net"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
)

// Traffic returns how many bytes the connection has sent and received. The kernel's own counters are
// read, since spliced bytes never pass through this process. Once it is closed, the last reading stands.
func (s *Stream) Traffic() (sent, received uint64) {
	if tcp, ok := s.transport().(*net.TCPConn); ok {
		_ = fsutil.WithFD(tcp, func(fd int) error {
			sent, received, err := tcpCounters(fd)
			if err == nil {
				s.sent.Store(sent)
				s.received.Store(received)
			}
			return err
		})
	}
	return s.sent.Load(), s.received.Load()
}

// transport is the connection beneath any TLS.
func (s *Stream) transport() net.Conn {
	if secured, ok := s.Conn.(*tls.Conn); ok {
		return secured.NetConn()
	}
	return s.Conn
}
