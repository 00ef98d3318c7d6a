package filter

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/filter/internal/endpoint"
	"github.com/carrel-sandbox/carrel/filter/internal/http1"
)

// This file serves a sandbox that shares the host's loopback.

// Loopback is the ports of the host's loopback that one sandbox may use.
type Loopback struct {
	// Proxy is the gateway's URL, with this run's password.
	Proxy string
	// Gateway has the ports of its HTTP and SOCKS5 proxies.
	Gateway []uint16
	// Allowed are the host's services, and Served the command's own.
	Allowed, Served []uint16
}

var errNoPassword = errors.New("this gateway is another sandbox's; use the proxy variables that your own run has")

// Loopback returns the ports that the rules name, without opening anything.
func (r *Rules) Loopback() Loopback {
	l := Loopback{
		Proxy:   fmt.Sprintf("http://carrel:PASSWORD@localhost:%d", HTTPPort),
		Gateway: []uint16{HTTPPort, SOCKSPort},
	}
	for _, allowed := range r.allow {
		if allowed.port == 0 || !allowed.namesAddress(endpoint.Loopback4) {
			continue
		}
		byName := endpoint.Named(endpoint.Localhost).WithPort(allowed.port)
		byAddress := endpoint.At(endpoint.Loopback4).WithPort(allowed.port)
		if r.denialOf(byName) == nil && r.denialOf(byAddress) == nil {
			l.Allowed = append(l.Allowed, allowed.port)
		}
	}
	for _, p := range r.published {
		l.Served = append(l.Served, p.Inside)
	}
	for _, a := range r.accepted {
		l.Served = append(l.Served, a.Port)
	}
	return l
}

// ListenOnHost serves on free ports of the host's loopback. Every local process
// can reach those, so clients must give a password that is made for this run.
func (g *Gateway) ListenOnHost() (Loopback, error) {
	g.password = rand.Text()
	l := g.rules().Loopback()
	for i, handle := range []handler{g.serveProxy, g.serveSOCKS} {
		listener, err := listenOnHost(0)
		if err != nil {
			return l, fmt.Errorf("cannot open the gateway: %w", err)
		}
		l.Gateway[i] = portOf(listener)
		g.serve(listener, handle)
	}
	l.Proxy = fmt.Sprintf("http://carrel:%s@127.0.0.1:%d", g.password, l.Gateway[0])
	g.dialInside = func(ctx context.Context, to netip.AddrPort) (*net.TCPConn, error) {
		return new(net.Dialer).DialTCP(ctx, "tcp", netip.AddrPort{}, to)
	}
	// A port with one number on both sides is the command's own listener.
	forwarded := slices.DeleteFunc(g.rules().Published(), func(p Published) bool { return p.Host == p.Inside })
	return l, g.publish(forwarded)
}

func (g *Gateway) isPassword(given string) bool {
	return subtle.ConstantTimeCompare([]byte(given), []byte(g.password)) == 1
}

// isAuthorized reports whether a request has the password, where one is needed.
func (g *Gateway) isAuthorized(r *http1.Request) bool {
	for _, value := range r.Values("Proxy-Authorization") {
		_, encoded, _ := strings.Cut(value, " ")
		login, _ := base64.StdEncoding.DecodeString(encoded)
		_, password, _ := strings.Cut(string(login), ":")
		if g.isPassword(password) {
			return true
		}
	}
	return g.password == ""
}
