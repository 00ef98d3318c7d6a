package stream

import "time"

// halfClose records that a client has finished sending, and which server was told so.
type halfClose struct {
	at     time.Time
	server *Stream
}

// PassEOF tells a server that this client will send no more.
func (s *Stream) PassEOF(server *Stream) {
	s.halfClosed.Store(&halfClose{time.Now(), server})
	server.CloseWrite()
}

// HalfClosedSince returns the time of PassEOF, if it has been called. Any goroutine may call it.
func (s *Stream) HalfClosedSince() (time.Time, bool) {
	if h := s.halfClosed.Load(); h != nil {
		return h.at, true
	}
	return time.Time{}, false
}

// ResetBoth is Reset for a client after PassEOF, and for its server.
func (s *Stream) ResetBoth() {
	s.Reset()
	s.halfClosed.Load().server.Reset()
}
