package control

import (
	"context"
	"net"
	"time"
)

// Session returns the connection, once the supervisor has agreed to a longer exchange on it.
// Package remote defines that exchange.
func (l *Line) Session(ctx context.Context) (*net.UnixConn, error) {
	if _, _, err := l.ask(ctx, request{Verb: session}); err != nil {
		l.conn.Close()
		return nil, err
	}
	return l.conn, nil
}

func (s Supervisor) startSession(conn *net.UnixConn) {
	send(conn, reply{}, nil)
	_ = conn.SetDeadline(time.Time{}) // if it is closed, the session finds out
	s.Session(conn)
}
