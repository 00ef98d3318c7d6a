package filter

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
)

// conn is a connection whose sending half can be closed alone.
type conn interface {
	net.Conn
	CloseWrite() error
}

// stream is a connection and what was read from it but not yet passed on. Unlike
// a bufio.Reader it starts small, and gives the bare connection back for splice.
type stream struct {
	conn    conn
	pending []byte
	release func() bool
}

const (
	readSize = 4 << 10
	untilEOF = -1
)

var errTooLong = errors.New("the header is longer than 64 KiB")

func newStream(c conn) *stream { return &stream{conn: c} }

// more reads at least one more byte into pending.
func (s *stream) more() error {
	if len(s.pending) >= maxHeadSize {
		return errTooLong
	}
	if cap(s.pending)-len(s.pending) < readSize/4 {
		s.pending = slices.Grow(s.pending, readSize)
	}
	n, err := io.ReadAtLeast(s.conn, s.pending[len(s.pending):min(cap(s.pending), maxHeadSize)], 1)
	s.pending = s.pending[:len(s.pending)+n]
	return err
}

// need reads until n bytes are pending.
func (s *stream) need(n int) error {
	for len(s.pending) < n {
		if err := s.more(); err != nil {
			return err
		}
	}
	return nil
}

// take consumes the next n bytes.
func (s *stream) take(n int) ([]byte, error) {
	if err := s.need(n); err != nil {
		return nil, err
	}
	taken := s.pending[:n:n]
	s.pending = s.pending[n:]
	return taken, nil
}

// lineEnd reads until pending holds a line feed at or after from, and returns
// the offset just past it.
func (s *stream) lineEnd(from int) (int, error) {
	for {
		if i := bytes.IndexByte(s.pending[from:], '\n'); i >= 0 {
			return from + i + 1, nil
		}
		from = len(s.pending)
		if err := s.more(); err != nil {
			return 0, err
		}
	}
}

// copyTo passes on n bytes, or all that come if n is untilEOF, as they arrive.
func (s *stream) copyTo(to io.Writer, n int64) error {
	// Most connections are short or idle. They get no pipe, because a user's
	// pipes share one allowance of memory.
	for bulk := false; n != 0 && !bulk; {
		if err := s.need(1); errors.Is(err, io.EOF) && n == untilEOF {
			return nil
		} else if err != nil {
			return err
		}
		size := len(s.pending)
		if bulk = size >= readSize; n != untilEOF {
			size = int(min(int64(size), n))
			n -= int64(size)
		}
		if _, err := to.Write(s.pending[:size]); err != nil {
			return err
		}
		if size == len(s.pending) && cap(s.pending) >= readSize {
			s.pending = s.pending[:0]
		} else {
			s.pending = s.pending[size:]
		}
	}
	// Between two TCP connections, io.Copy uses splice.
	var err error
	if n == untilEOF {
		_, err = io.Copy(to, s.conn)
	} else if n > 0 {
		_, err = io.CopyN(to, s.conn, n)
	}
	return err
}

// deadline bounds reads. It can fail only on a closed connection, whose next read says so.
func (s *stream) deadline(t time.Time) { _ = s.conn.SetReadDeadline(t) }

func (s *stream) closeWrite() { _ = s.conn.CloseWrite() }

func (s *stream) close() {
	if s.release != nil {
		s.release()
	}
	s.conn.Close()
}

// abort resets the connection, so that the peer cannot mistake a failure for
// the end of the data.
func (s *stream) abort() {
	s.reset()
	s.close()
}

// reset is abort for whoever does not own the stream.
func (s *stream) reset() {
	raw := net.Conn(s.conn)
	if secured, ok := raw.(*tls.Conn); ok {
		raw = secured.NetConn()
	}
	if tcp, ok := raw.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	raw.Close()
}

// finish sends last words and waits briefly for the peer to hang up. Closing
// with input unread would reset the connection, and might lose them.
func (s *stream) finish(words []byte) {
	if _, err := s.conn.Write(words); err == nil {
		s.closeWrite()
		s.deadline(time.Now().Add(time.Second))
		_, _ = io.Copy(io.Discard, s.conn)
	}
}

// isIdle reports whether a kept connection is still open and has nothing to say.
func (s *stream) isIdle() bool {
	tcp, ok := s.conn.(*net.TCPConn)
	if !ok || len(s.pending) > 0 {
		return false
	}
	return errors.Is(fsutil.WithFD(tcp, func(fd int) error {
		_, _, err := unix.Recvfrom(fd, make([]byte, 1), unix.MSG_PEEK|unix.MSG_DONTWAIT)
		return err
	}), unix.EAGAIN)
}
