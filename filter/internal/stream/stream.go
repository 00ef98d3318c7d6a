// Package stream reads ahead on a connection without losing the bytes, so that
// the gateway can check what a client sends and then pass it on unchanged.
package stream

import (
	"bytes"
	"errors"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
)

const (
	// MaxBuffered bounds how far a Stream reads ahead, and so the size of a header or a ClientHello.
	MaxBuffered = 64 << 10
	// UntilEOF is the length of data that ends when the connection does.
	UntilEOF = -1

	readSize = 4 << 10
)

// ErrTooLong is the error of a read past MaxBuffered.
var ErrTooLong = errors.New("the header is longer than 64 KiB")

// Conn is a connection whose sending half can be closed alone.
type Conn interface {
	net.Conn
	CloseWrite() error
}

// Stream is a connection with a read buffer. Unlike a bufio.Reader it starts
// small, and gives the bare connection back for splice(2).
type Stream struct {
	Conn Conn
	// Buffered was read from Conn, and has not been consumed yet.
	Buffered []byte
	// OnClose, if set, runs each time that Close is called.
	OnClose func()

	sent, received atomic.Uint64
	halfClosed     atomic.Pointer[halfClose]
}

// New returns a Stream with nothing buffered.
func New(c Conn) *Stream { return &Stream{Conn: c} }

// ReadMore adds at least one byte to Buffered.
func (s *Stream) ReadMore() error {
	if len(s.Buffered) >= MaxBuffered {
		return ErrTooLong
	}
	if cap(s.Buffered)-len(s.Buffered) < readSize/4 {
		s.Buffered = slices.Grow(s.Buffered, readSize)
	}
	free := s.Buffered[len(s.Buffered):min(cap(s.Buffered), MaxBuffered)]
	n, err := io.ReadAtLeast(s.Conn, free, 1)
	s.Buffered = s.Buffered[:len(s.Buffered)+n]
	return err
}

// Fill reads until n bytes are buffered.
func (s *Stream) Fill(n int) error {
	for len(s.Buffered) < n {
		if err := s.ReadMore(); err != nil {
			return err
		}
	}
	return nil
}

// Take consumes the next n bytes.
func (s *Stream) Take(n int) ([]byte, error) {
	if err := s.Fill(n); err != nil {
		return nil, err
	}
	taken := s.Buffered[:n:n]
	s.Buffered = s.Buffered[n:]
	return taken, nil
}

// LineEnd reads until Buffered has a line feed at or after from, and returns the offset just past it.
func (s *Stream) LineEnd(from int) (int, error) {
	for {
		if i := bytes.IndexByte(s.Buffered[from:], '\n'); i >= 0 {
			return from + i + 1, nil
		}
		from = len(s.Buffered)
		if err := s.ReadMore(); err != nil {
			return 0, err
		}
	}
}

// CopyTo passes on n bytes as they arrive, or all that come if n is UntilEOF.
func (s *Stream) CopyTo(to io.Writer, n int64) error {
	// Most connections are short or idle. They are copied through the buffer, because
	// splice needs a pipe, and all of a user's pipes share one allowance of memory.
	for bulk := false; n != 0 && !bulk; {
		err := s.Fill(1)
		if errors.Is(err, io.EOF) && n == UntilEOF {
			return nil
		}
		if err != nil {
			return err
		}
		size := len(s.Buffered)
		bulk = size >= readSize
		if n != UntilEOF {
			size = int(min(int64(size), n))
			n -= int64(size)
		}
		if _, err := to.Write(s.Buffered[:size]); err != nil {
			return err
		}
		if size == len(s.Buffered) && cap(s.Buffered) >= readSize {
			s.Buffered = s.Buffered[:0]
		} else {
			s.Buffered = s.Buffered[size:]
		}
	}
	if n == 0 {
		return nil
	}
	return copyBulk(to, s.Conn, n)
}

// SetTimeout makes reads fail once d has passed. Setting a deadline can fail
// only on a closed connection, whose next read says so.
func (s *Stream) SetTimeout(d time.Duration) { _ = s.Conn.SetReadDeadline(time.Now().Add(d)) }

// ClearTimeout lets reads wait for ever.
func (s *Stream) ClearTimeout() { _ = s.Conn.SetReadDeadline(time.Time{}) }

// CloseWrite tells the peer that no more data will come.
func (s *Stream) CloseWrite() { _ = s.Conn.CloseWrite() }

// Close closes the connection in the ordinary way.
func (s *Stream) Close() {
	if s.OnClose != nil {
		s.OnClose()
	}
	s.Conn.Close()
}

// Abort closes with a TCP reset, so that the peer cannot mistake a failure for the end of the data.
func (s *Stream) Abort() {
	s.Reset()
	s.Close()
}

// Reset is Abort for a goroutine that does not own the stream. The owner still calls Close.
func (s *Stream) Reset() {
	s.Traffic() // the last chance to read the counters
	raw := s.transport()
	if tcp, ok := raw.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	raw.Close()
}

// Finish sends a last reply and waits briefly for the peer to hang up. Closing
// with input unread would reset the connection, and might lose the reply.
func (s *Stream) Finish(reply []byte) {
	if _, err := s.Conn.Write(reply); err != nil {
		return
	}
	s.CloseWrite()
	s.SetTimeout(time.Second)
	_, _ = io.Copy(io.Discard, s.Conn)
}

// IsIdle reports whether a kept connection is still open and has nothing to read.
func (s *Stream) IsIdle() bool {
	tcp, ok := s.Conn.(*net.TCPConn)
	if !ok || len(s.Buffered) > 0 {
		return false
	}
	err := fsutil.WithFD(tcp, func(fd int) error {
		_, _, err := unix.Recvfrom(fd, make([]byte, 1), unix.MSG_PEEK|unix.MSG_DONTWAIT)
		return err
	})
	return errors.Is(err, unix.EAGAIN)
}

// AsConn returns the stream as a connection whose reads start with what is buffered.
func (s *Stream) AsConn() net.Conn { return bufferedConn{s.Conn, s} }

type bufferedConn struct {
	net.Conn
	stream *Stream
}

func (c bufferedConn) Read(into []byte) (int, error) {
	if len(c.stream.Buffered) == 0 {
		return c.Conn.Read(into)
	}
	n := copy(into, c.stream.Buffered)
	c.stream.Buffered = c.stream.Buffered[n:]
	return n, nil
}

func (c bufferedConn) Close() error {
	c.stream.Close()
	return nil
}
