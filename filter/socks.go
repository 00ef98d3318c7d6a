package filter

import (
	"errors"
	"syscall"

	"github.com/carrel-sandbox/carrel/filter/internal/socks"
	"github.com/carrel-sandbox/carrel/filter/internal/stream"
)

func (g *Gateway) serveSOCKS(client *stream.Stream) {
	var isPassword func(string) bool
	if g.password != "" {
		isPassword = g.isPassword
	}
	client.SetTimeout(handshakeTimeout)
	if !socks.Greet(client, isPassword) {
		return
	}
	if err := g.connectSOCKS(client); err != nil {
		client.Finish(socksStatusOf(err).Reply())
	}
}

// connectSOCKS returns an error only while the client still awaits its reply.
func (g *Gateway) connectSOCKS(client *stream.Stream) error {
	requested, err := socks.ReadRequest(client)
	client.ClearTimeout()
	if err != nil {
		return err
	}
	t, err := g.parseRequested(requested, 0)
	if err != nil {
		return err
	}
	server, way, err := g.open(t, forSOCKS)
	if err != nil {
		return err
	}
	defer server.Close()
	_, err = client.Conn.Write(socks.Succeeded.Reply())
	if err == nil {
		g.tunnel(client, server, way.target)
	}
	return nil
}

func socksStatusOf(err error) socks.Status {
	status, isStatus := errors.AsType[socks.Status](err)
	switch {
	case isStatus:
		return status
	case isRefusal(err):
		return socks.NotAllowed
	case errors.Is(err, syscall.ECONNREFUSED):
		return socks.Refused
	}
	return socks.Unreachable
}
