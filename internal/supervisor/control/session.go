package control

import (
	"context"
	"net"
	"time"
)

// session is the verb that turns the connection over to a longer exchange, which package remote defines.
const session verb = "session"

// Session returns the connection, once the supervisor has agreed to a longer exchange on it.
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
