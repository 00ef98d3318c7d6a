package stream

import (
	"errors"
	"io"
	"time"
)

// Rejection is an error that ends a Relay at once, with the bytes that tell the client why.
type Rejection struct {
	Err   error
	Reply []byte
}

func (r Rejection) Error() string { return r.Err.Error() }

// Relay copies the server's bytes to the client while send copies the client's.
// Each direction ends alone: a client may close its half and wait for hours.
func Relay(client, server *Stream, send func() error) {
	received := make(chan error, 1)
	rejected := make(chan struct{})
	go func() {
		err := server.CopyTo(client.Conn, UntilEOF)
		select {
		case <-rejected: // the client is still to get the Rejection's reply
		default:
			if err != nil {
				client.Abort()
			} else {
				client.CloseWrite()
			}
		}
		received <- err
	}()
	err := send()
	if rejection, ok := errors.AsType[Rejection](err); ok {
		close(rejected)
		server.Abort()
		_ = client.Conn.SetWriteDeadline(time.Now().Add(time.Second))
		<-received
		client.Finish(rejection.Reply)
		return
	}
	if err == nil || errors.Is(err, io.EOF) {
		client.PassEOF(server)
	} else {
		// A server that stopped reading may still have said why.
		server.SetTimeout(time.Second)
	}
	if err := <-received; err != nil {
		server.Abort()
	}
}
